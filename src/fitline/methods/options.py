"""The options of `fit`, and the one table of which go together.

The signature and docstring of `fit`, the command's flags and help, and the refusals come from here.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from typing import Any, NamedTuple

from fitline.core import MAX_DEGREE
from fitline.errors import OptionError, quoted, require_choice, require_number, suggestion

PENALTIES = ("ridge", "lasso", "elasticnet")
FAMILIES = ("binomial", "poisson", "negative-binomial", "gamma")
_BINOMIAL_LINKS = ("logit", "probit", "cloglog")
METHODS = ("family", "se", "errors", "loss", "penalty")  # each departs from plain least squares


def _column(meaning: str, *, several: bool = False) -> Any:
    return field(default=None, metadata={"meaning": meaning, "column": True, "several": several})


def _choice(meaning: str, default: str | None, *others: str) -> Any:
    return field(default=default, metadata={"meaning": meaning, "choices": (default, *others)})


def _number(meaning: str, default: int | None = None, **bounds: Any) -> Any:
    return field(default=default, metadata={"meaning": meaning, "bounds": bounds})


class Rule(NamedTuple):
    """If `option` is set, or is one of the values `when`, `other` must be one of `allowed`.

    An option that is a `setting` of the other is dropped when a refit changes that.
    """

    option: str
    other: str
    allowed: tuple[str | None, ...]
    reason: str
    setting: bool = False
    when: tuple[str, ...] = ()

    def is_broken_by(self, options: Mapping[str, Any]) -> bool:
        value = options[self.option]
        applies = value in self.when if self.when else value != DEFAULTS[self.option]
        return applies and options[self.other] not in self.allowed

    def __str__(self) -> str:
        own, others = (" or ".join(map(repr, values)) for values in (self.when, self.allowed))
        option = f"{self.option}={own}" if own else self.option
        return f"{option} goes with {self.other}={others}: {self.reason}"


RULES = (
    Rule("cluster", "se", ("cluster",), "it names the clusters", setting=True),
    Rule("lag", "se", ("newey-west",), "it is the longest lag of those errors", setting=True),
    Rule("alpha", "penalty", PENALTIES, "it is the penalty's strength", setting=True),
    Rule("l1_ratio", "penalty", ("elasticnet",), "it is the share of lasso", setting=True),
    Rule("link", "family", ("binomial",), "it gives a chance", setting=True, when=_BINOMIAL_LINKS),
    Rule("link", "family", FAMILIES[1:], "it gives a positive mean", when=("log",)),
    Rule("link", "family", ("gamma",), "it suits no other", when=("inverse",)),
    Rule(
        "link",
        "family",
        ("gaussian", "gamma"),
        "a count or chance could go below 0",
        when=("identity",),
    ),
    Rule("penalty", "family", FAMILIES[:2], "it mends their separation", when=("firth",)),
    Rule("penalty", "link", (None, "logit", "log"), "it is for the default link", when=("firth",)),
    Rule("se", "penalty", (None, "firth"), "a shrunken fit has no standard errors"),
    Rule("errors", "penalty", (None,), "AR(1) errors are fitted by plain maximum likelihood"),
    Rule("errors", "loss", ("squared",), "with Huber's loss, use se='newey-west'"),
    Rule("errors", "family", ("gaussian",), "with another family, use se='newey-west'"),
    Rule("loss", "family", ("gaussian",), "another family's loss is its likelihood"),
    Rule("solver", "errors", (None,), "AR(1) errors have a solver of their own"),
    Rule("solver", "loss", ("squared",), "Huber's loss has a solver of its own"),
    Rule("solver", "family", ("gaussian",), "the others are solved by Newton's method"),
)


@dataclass(frozen=True)
class Options:
    """The options of a fit, as `fitline.fit` describes them."""

    family: str = _choice("the distribution of the response", "gaussian", *FAMILIES)
    link: str | None = _choice(
        "the scale on which the model is linear (without it, logit or log)",
        None,
        *_BINOMIAL_LINKS,
        "log",
        "inverse",
        "identity",
    )
    weights: str | None = _column(
        "precision weights, 1 / each row's variance; for a share, the trials"
    )
    se: str = _choice(
        "the standard errors", "classic", "HC0", "HC1", "HC2", "HC3", "newey-west", "cluster"
    )
    cluster: str | Sequence[str] | None = _column(
        "the groups of rows for cluster errors; two columns give two-way errors", several=True
    )
    lag: int | None = _number("the longest lag for Newey-West errors", low=0, whole=True)
    order: str | None = _column("the order of the rows in time; without it, the table's order")
    panel: str | None = _column("the units, such as firms, each of which is a series in time")
    errors: str | None = _choice("let each error lean on the one before it", None, "ar1")
    loss: str = _choice("Huber's loss limits the pull of outliers", "squared", "huber")
    penalty: str | None = _choice("shrink the coefficients", None, *PENALTIES, "firth")
    alpha: float | None = _number("the penalty's strength; without it, cross-validated", low=0)
    l1_ratio: float | None = _number(
        "the elastic net's share of lasso; without it, 0.5", low=0, high=1, strict=True
    )
    solver: str = _choice("solve directly, or by gradient descent", "exact", "gd")
    by: str | None = _column("fit one model for each value of this column")
    criterion: str = _choice(
        "how poly(x) chooses its degree (cv is leave-one-out)", "bic", "aic", "cv"
    )
    max_degree: int = _number(
        "the highest degree that poly(x) tries", 20, low=1, high=MAX_DEGREE, whole=True
    )

    @staticmethod
    def of(given: Mapping[str, Any], call: str) -> Options:
        for name in given:
            if name not in DEFAULTS:
                hint = suggestion(name, DEFAULTS)
                raise OptionError(f"{quoted(name)} is not an option of {call}.{hint}")
        return Options(**given)

    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            if value is not option.default:
                _require_value(option.name, value, option.metadata)
        if isinstance(self.cluster, list | tuple):
            names = list(dict.fromkeys(self.cluster))
            object.__setattr__(self, "cluster", names if names[1:] else names[0])
        if self.panel is not None and self.order is None:
            raise OptionError("panel needs order, the column that gives each row's time.")
        if self.se == "classic" and (self.cluster is not None or self.lag is not None):
            object.__setattr__(self, "se", "newey-west" if self.cluster is None else "cluster")
        if self.se == "cluster" and self.cluster is None:
            raise OptionError(
                "se='cluster' needs cluster, the column that says which rows belong together."
            )
        if broken := broken_rules(vars(self)):
            one, other = (f"{name}={getattr(self, name)!r}" for name in broken[0][:2])
            raise OptionError(f"{one} does not go with {other}. {broken[0]}.")

    @property
    def roles(self) -> dict[str, str]:
        """The options that name a column."""
        names = (option.name for option in fields(self) if "column" in option.metadata)
        roles = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        if isinstance(self.cluster, list):
            roles["cluster"], roles["cluster 2"] = self.cluster
        return roles

    @property
    def shrinks(self) -> bool:
        """Whether there is a penalty with a strength. Firth's is part of the likelihood."""
        return self.penalty in PENALTIES

    @property
    def labelled(self) -> bool | None:
        """Whether the response is read as levels; None if that depends on its column."""
        return None if self.family == "binomial" else False

    @property
    def methods(self) -> list[str]:
        """The options that depart from plain least squares, as the user would write them."""
        values = {name: getattr(self, name) for name in METHODS}
        return [f"{name}={value!r}" for name, value in values.items() if value != DEFAULTS[name]]


DEFAULTS: dict[str, Any] = {option.name: option.default for option in fields(Options)}
PLAIN_METHODS = {name: DEFAULTS[name] for name in METHODS}


# What a formula may hold, each with the options that it needs and the reason.
TERM_RULES: dict[str, tuple[Mapping[str, tuple[str | None, ...]], str]] = {
    "s(x)": (
        {"penalty": (None,), "solver": ("exact",), "errors": (None,)},
        "it has a penalty of its own, chosen for independent errors; ns(x, 4) has none",
    ),
    "y ~ x | firm": (
        {
            "family": ("gaussian", "poisson"),
            "loss": ("squared",),
            "penalty": (None,),
            "solver": ("exact",),
            "errors": (None,),
        },
        "effects are absorbed only in least squares and Poisson regression; C(firm) goes with all",
    ),
}


def require_options_for(part: str, options: Options) -> None:
    needed, reason = TERM_RULES[part]
    for name, allowed in needed.items():
        if (value := getattr(options, name)) not in allowed:
            raise OptionError(f"{part} does not go with {name}={value!r}: {reason}.")


def described(option: Field[Any]) -> str:
    text = option.metadata["meaning"]
    if "choices" in option.metadata:
        text += ": " + ", ".join(filter(None, option.metadata["choices"]))
    return text if option.default is None else f"{text} (default: {option.default})"


def _require_value(name: str, value: Any, kind: Mapping[str, Any]) -> None:
    if "choices" in kind:
        require_choice(name, value, kind["choices"])
    elif "bounds" in kind:
        require_number(name, value, **kind["bounds"])
    elif kind["several"] and isinstance(value, list | tuple):
        if len(value) not in (1, 2) or not all(isinstance(own, str) for own in value):
            raise OptionError(f"{name} takes the names of one or two columns.")
    elif not isinstance(value, str):
        raise OptionError(f"{name} takes the name of a column, not {type(value).__name__}.")


def broken_rules(options: Mapping[str, Any]) -> list[Rule]:
    return [rule for rule in RULES if rule.is_broken_by(options)]


def with_changes(options: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Options after some changes. The settings of a method go when that method does."""
    kept = dict(options)
    for rule in RULES:
        if rule.setting and rule.other in changes and changes[rule.other] != kept.get(rule.other):
            kept[rule.option] = None
    return kept | dict(changes)
