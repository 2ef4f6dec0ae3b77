"""What a saved model holds. The keys written here are the file format: see docs/model-format.md."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from fitline.core.polynomial import NewtonBasis
from fitline.core.solvers.degree import DegreeSearch
from fitline.core.solvers.solution import Solution
from fitline.core.summary.summary import Centring, Summary
from fitline.formula.design import Design
from fitline.formula.specification import Specification
from fitline.formula.survey import Tally
from fitline.methods.options import Options
from fitline.methods.state import Fit
from fitline.passes.read_settings import ReadSettings
from fitline.stats.fit_stats import FitStats
from fitline.tables.parse.meaning import Meaning

Record = dict[str, Any]
Value = TypeVar("Value")


class Keys(Generic[Value]):
    """The keys of one kind of record, each with the attribute that it holds.

    The keys never change. When an attribute is renamed, its key moves from `same` to `renamed`.
    """

    def __init__(self, kind: Callable[..., Value], same: str, **renamed: str) -> None:
        self.kind, self.attributes = kind, {key: key for key in same.split()} | renamed

    def record(self, value: Value) -> Record:
        return {key: getattr(value, name) for key, name in self.attributes.items()}

    def restore(self, record: Mapping[str, Any], **others: Any) -> Value:
        """A key that an earlier format lacked leaves its attribute at the default."""
        own = {name: record[key] for key, name in self.attributes.items() if key in record}
        return self.kind(**own | others)


SPECIFICATION = Keys(Specification, "formula dot kinds roles labelled")
OPTIONS = Keys(
    Options,
    "weights se cluster lag order errors loss penalty alpha l1_ratio solver by criterion "
    "max_degree",
)
TALLY = Keys(Tally, "total used zero_weight blank_lines missing examples")
_STATS = Keys(FitStats, "n rank df_resid sigma rss r2 adj_r2 f f_p loglik aic bic")
_DEGREE_SEARCH = Keys(DegreeSearch, "degrees rss scores chosen cut_short")
_NEWTON = Keys(NewtonBasis, "nodes scales")
_CENTRING = Keys(Centring, "shift pilot")
_SUMMARY = Keys(Summary, "gram count log_weight exact", noise="sum_error", blur="input_error")
_SOLUTION = Keys(
    Solution, "shift coef kept rss", root="inverse_cholesky", delicate="needs_extended_precision"
)
_MEANING = Keys(Meaning, "kind unit decimal date_order zone clock codes largest")
_CARRIED = Keys(ReadSettings, "missing level_case as_in_format_1")


def design_record(design: Design) -> Record:
    return {
        "specification": SPECIFICATION.record(design.spec),
        "bases": {text: _NEWTON.record(basis) for text, basis in design.bases.items()},
        "centred": sorted(design.centred),
        **Keys(Design, "levels ranges limits moments degrees").record(design),
    }


def design_from(record: Record) -> Design:
    design = Design(
        SPECIFICATION.restore(record["specification"]),
        record["levels"],
        {text: (low, high) for text, (low, high) in record["ranges"].items()},
        {text: _NEWTON.restore(basis) for text, basis in record["bases"].items()},
        record["limits"],
        frozenset(record["centred"]),
        record["moments"],
        record["degrees"],
    )
    design.require_width()
    return design


def tally_from(record: Record) -> Tally:
    return TALLY.restore(record, examples=tuple(record["examples"]))


def carried_record(read_settings: ReadSettings) -> Record:
    meanings = {name: _MEANING.record(meaning) for name, meaning in read_settings.meanings.items()}
    return _CARRIED.record(read_settings) | {"meanings": meanings}


def carried_from(record: Record, spec: Specification, levels: Mapping[str, Any]) -> ReadSettings:
    if "meanings" not in record:
        return ReadSettings.of_format_1(record, spec, levels)
    meanings = {name: _MEANING.restore(own) for name, own in record["meanings"].items()}
    return _CARRIED.restore(record, meanings=meanings)


def fit_record(fit: Fit) -> Record:
    return {
        "design": design_record(fit.design),
        "options": OPTIONS.record(fit.options),
        "tally": TALLY.record(fit.tally),
        "stats": _STATS.record(fit.stats),
        "sweeps": {text: _DEGREE_SEARCH.record(search) for text, search in fit.searches.items()},
        "summary": _CENTRING.record(fit.summary.centring) | _SUMMARY.record(fit.summary),
        "solution": _SOLUTION.record(fit.solution),
        "carried": carried_record(fit.read_settings),
        **Keys(Fit, "df blind details notes", own_spread="own_cov_factor").record(fit),
    }


def fit_from(record: Record) -> Fit:
    design = design_from(record["design"])
    return Fit(
        options=OPTIONS.restore(record["options"]),
        design=design,
        tally=tally_from(record["tally"]),
        summary=_SUMMARY.restore(record["summary"], centring=_CENTRING.restore(record["summary"])),
        solution=_SOLUTION.restore(record["solution"]),
        stats=_STATS.restore(record["stats"]),
        df=record["df"],
        searches={
            text: _DEGREE_SEARCH.restore(search) for text, search in record["sweeps"].items()
        },
        own_cov_factor=record["own_spread"],
        blind=record.get("blind"),
        details=record["details"],
        notes=tuple(record["notes"]),
        read_settings=carried_from(record["carried"], design.spec, design.levels),
    )
