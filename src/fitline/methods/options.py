"""The options of `fit`, and which of them go together."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fitline.core.polynomial import MAX_DEGREE
from fitline.core.solvers.degree import CRITERIA
from fitline.errors import OptionError, require_choice, require_number

SANDWICHES = ("HC0", "HC1", "HC2", "HC3")
STANDARD_ERRORS = ("classic", *SANDWICHES, "newey-west", "cluster")
PENALTIES = ("ridge", "lasso", "elasticnet")
PLAIN_METHODS: dict[str, Any] = {
    "se": "classic",
    "errors": None,
    "loss": "squared",
    "penalty": None,
}
ROLES = ("weights", "cluster", "order", "by")


@dataclass(frozen=True)
class Options:
    """See `fitline.fit`."""

    weights: str | None = None
    se: str = "classic"
    cluster: str | None = None
    lag: int | None = None
    order: str | None = None
    errors: str | None = None
    loss: str = "squared"
    penalty: str | None = None
    alpha: float | None = None
    l1_ratio: float | None = None
    solver: str = "exact"
    by: str | None = None
    criterion: str = "bic"
    max_degree: int = 20

    def __post_init__(self) -> None:
        self._check_values()
        if self.se == "classic" and (self.cluster is not None or self.lag is not None):
            object.__setattr__(self, "se", "newey-west" if self.cluster is None else "cluster")
        self._check_combinations()

    @property
    def roles(self) -> dict[str, str]:
        return {role: getattr(self, role) for role in ROLES if getattr(self, role) is not None}

    @property
    def methods(self) -> list[str]:
        """The options that depart from plain least squares, as the user would write them."""
        return [
            f"{name}={getattr(self, name)!r}"
            for name, value in PLAIN_METHODS.items()
            if getattr(self, name) != value
        ]

    def _check_values(self) -> None:
        for role, name in self.roles.items():
            if not isinstance(name, str):
                raise OptionError(f"{role} takes the name of a column, not {type(name).__name__}.")
        require_choice("se", self.se, STANDARD_ERRORS)
        require_choice("errors", self.errors, (None, "ar1"))
        require_choice("loss", self.loss, ("squared", "huber"))
        require_choice("penalty", self.penalty, (None, *PENALTIES))
        require_choice("solver", self.solver, ("exact", "gd"))
        require_choice("criterion", self.criterion, CRITERIA)
        require_number("max_degree", self.max_degree, 1, MAX_DEGREE, whole=True)
        if self.lag is not None:
            require_number("lag", self.lag, 0, whole=True)
        if self.alpha is not None:
            require_number("alpha", self.alpha, 0)
        if self.l1_ratio is not None:
            require_number("l1_ratio", self.l1_ratio, 0, 1, strict=True)

    def _check_combinations(self) -> None:
        if self.se == "cluster" and self.cluster is None:
            raise OptionError(
                "se='cluster' needs cluster, the column that says which rows belong together."
            )
        if self.cluster is not None and self.se != "cluster":
            raise OptionError(f"cluster goes with se='cluster', not se={self.se!r}.")
        if self.lag is not None and self.se != "newey-west":
            raise OptionError(f"lag goes with se='newey-west', not se={self.se!r}.")
        if self.alpha is not None and self.penalty is None:
            raise OptionError("alpha needs a penalty: 'ridge', 'lasso' or 'elasticnet'.")
        if self.l1_ratio is not None and self.penalty != "elasticnet":
            raise OptionError("l1_ratio goes with penalty='elasticnet'.")
        if len(self.methods) > 1:
            raise OptionError(
                f"{' and '.join(self.methods)} do not go together: each has its own account of "
                "the errors. Choose one."
            )
        if self.errors is not None and self.weights is not None:
            raise OptionError(
                "errors='ar1' does not take weights: it assumes that the errors have one variance."
            )
        if self.solver == "gd" and (self.errors is not None or self.loss == "huber"):
            raise OptionError(
                "solver='gd' does not go with errors='ar1' or loss='huber', which have solvers "
                "of their own."
            )


def with_changes(options: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Options after some changes. What belongs to a method goes when that method does."""
    kept = dict(options)
    for owner, owned in (("se", ("cluster", "lag")), ("penalty", ("alpha", "l1_ratio"))):
        if owner in changes and changes[owner] != kept.get(owner):
            kept |= dict.fromkeys(owned)
    return kept | dict(changes)
