"""What a saved model holds. The keys written here are the file format: see docs/model-format.md."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Generic, TypeVar

import numpy as np

from fitline.core.solvers.degree import DegreeSearch
from fitline.core.solvers.solution import Solution
from fitline.core.summary.summary import Centring, Summary
from fitline.errors import ModelFileError, listed
from fitline.formula.design import Design
from fitline.formula.specification import Specification
from fitline.formula.survey import Tally
from fitline.methods.ar1 import Ar1
from fitline.methods.fitting import methods_for
from fitline.methods.options import Options
from fitline.methods.smoothing import Smoothing
from fitline.methods.state import Fit
from fitline.passes.read_settings import ReadSettings
from fitline.stats.fit_stats import FamilyStats, FitStats
from fitline.tables.parse.meaning import Meaning

Record = dict[str, Any]
Value = TypeVar("Value")


class Keys(Generic[Value]):
    """The keys of one kind of record, each with the attribute that it holds.

    The keys never change. When an attribute is renamed, its key moves from `same` to `renamed`.
    Keys that came `later` than the format are written only where they are not at their default.
    """

    def __init__(
        self, kind: Callable[..., Value], same: str, later: str = "", **renamed: str
    ) -> None:
        self.kind, self.later = kind, later.split()
        self.attributes = {key: key for key in (*same.split(), *self.later)} | renamed

    def record(self, value: Value) -> Record:
        own = {key: getattr(value, name) for key, name in self.attributes.items()}
        return {k: v for k, v in own.items() if k not in self.later or v != getattr(self.kind, k)}

    def restore(self, record: Mapping[str, Any], **others: Any) -> Value:
        """A key that an earlier format lacked leaves its attribute at the default."""
        own = {name: record[key] for key, name in self.attributes.items() if key in record}
        return self.kind(**own | others)


SPECIFICATION = Keys(
    Specification, "formula dot kinds roles labelled", later="outcomes learned text_keys"
)
OPTIONS = Keys(
    Options,
    "weights se cluster lag order errors loss penalty alpha l1_ratio solver by criterion "
    "max_degree",
    later="family link panel",
)
TALLY = Keys(Tally, "total used zero_weight blank_lines missing examples", later="perfect")
_STATS = Keys(FitStats, "n rank df_resid sigma rss r2 adj_r2 f f_p loglik aic bic")
_FAMILY_STATS = Keys(FamilyStats, " ".join((*_STATS.attributes, "deviance", "null_deviance")))
_DEGREE_SEARCH = Keys(DegreeSearch, "degrees rss scores chosen cut_short")
_CENTRING = Keys(Centring, "shift pilot")
_SUMMARY = Keys(Summary, "gram count log_weight exact", noise="sum_error", blur="input_error")
_SOLUTION = Keys(
    Solution, "shift coef kept rss", root="inverse_cholesky", delicate="needs_extended_precision"
)
_FIT = Keys(Fit, "df blind", later="rough_smearing", own_spread="own_cov_factor")
_MEANING = Keys(Meaning, "kind unit decimal date_order zone clock codes largest")
_READ_SETTINGS = Keys(ReadSettings, "missing level_case as_in_format_1")


def design_record(design: Design) -> Record:
    learned: Record = {key: {} for key in ("levels", "bases", "limits", "moments", "degrees")}
    for basis in design.bases:
        basis.save(learned)
    own = {"ranges": design.ranges, "centred": sorted(design.centred)}
    return {"specification": SPECIFICATION.record(design.spec), **own, **learned}


def design_from(record: Record) -> Design:
    spec = SPECIFICATION.restore(record["specification"])
    ranges = {text: (low, high) for text, (low, high) in record["ranges"].items()}
    bases = [factor.restored(record) for factor in spec.factors]
    design = Design(spec, bases, ranges, frozenset(record["centred"]))
    design.require_width()
    return design


def options_from(record: Record) -> Options:
    if unknown := record.keys() - OPTIONS.attributes.keys():
        raise ModelFileError(
            f"The model uses {listed(sorted(unknown))}, from a newer fitline. Upgrade fitline."
        )
    return OPTIONS.restore(record)


def _stats_keys(options: Options) -> Keys[Any]:
    return _STATS if options.family == "gaussian" else _FAMILY_STATS


def tally_from(record: Record) -> Tally:
    return TALLY.restore(record, examples=tuple(record["examples"]))


def read_settings_record(read_settings: ReadSettings) -> Record:
    meanings = {name: _MEANING.record(meaning) for name, meaning in read_settings.meanings.items()}
    return _READ_SETTINGS.record(read_settings) | {"meanings": meanings}


def read_settings_from(
    record: Record, spec: Specification, levels: Mapping[str, Any]
) -> ReadSettings:
    if "meanings" not in record:
        return ReadSettings.of_format_1(record, spec, levels)
    meanings = {name: _MEANING.restore(own) for name, own in record["meanings"].items()}
    return _READ_SETTINGS.restore(record, meanings=meanings)


def fit_record(fit: Fit) -> Record:
    return {
        "design": design_record(fit.design),
        "options": OPTIONS.record(fit.options),
        "tally": TALLY.record(fit.tally),
        "stats": _stats_keys(fit.options).record(fit.stats),
        "sweeps": {text: _DEGREE_SEARCH.record(search) for text, search in fit.searches.items()},
        "summary": _CENTRING.record(fit.summary.centring) | _SUMMARY.record(fit.summary),
        "solution": _SOLUTION.record(fit.solution),
        "carried": read_settings_record(fit.read_settings),
        "details": {key: value for own in fit.methods for key, value in own.record().items()},
        "totals": fit.totals,
        "notes": [*fit.reading_notes, *fit.notes],
        "reading_notes": len(fit.reading_notes),
        **_FIT.record(fit),
        **({} if fit.smearing is None else {"smearing": fit.smearing}),
    }


def fit_from(record: Record) -> Fit:
    from fitline.methods.absorbed import Absorbed  # a plain fit does not wait for their solvers
    from fitline.methods.descent import DescentLog
    from fitline.methods.penalised import PenaltyPath

    design, options = design_from(record["design"]), options_from(record["options"])
    (objective, covariance), details = methods_for(options), record["details"]
    stats = _stats_keys(options).restore(record["stats"])
    solution = _SOLUTION.restore(record["solution"])
    if objective.robust_scale() is not None:  # up to 0.3.0, this held the clipped squares
        solution = replace(solution, rss=np.array([stats.rss]))
    return _FIT.restore(
        record,
        options=options,
        design=design,
        tally=tally_from(record["tally"]),
        summary=_SUMMARY.restore(record["summary"], centring=_CENTRING.restore(record["summary"])),
        solution=solution,
        stats=stats,
        searches={text: _DEGREE_SEARCH.restore(own) for text, own in record["sweeps"].items()},
        objective=objective.restored(details, design.spec),
        covariance=covariance.restored(details),
        penalty=PenaltyPath.restored(details) if options.shrinks else None,
        descent=DescentLog(details["losses"]) if options.solver == "gd" else None,
        totals=record.get("totals", {}),
        smearing=record.get("smearing"),
        smoothing=Smoothing.restored(details) if design.smooth_terms else None,
        absorbed=Absorbed.restored(details, design.spec) if design.spec.absorbed else None,
        ar1=Ar1.restored(details, design.spec) if options.errors else None,
        read_settings=read_settings_from(record["carried"], design.spec, design.levels),
        **_notes_from(record),
    )


def _notes_from(record: Record) -> Record:
    notes = record["notes"]
    if "reading_notes" in record:
        count = record["reading_notes"]
        return {"reading_notes": tuple(notes[:count]), "notes": tuple(notes[count:])}
    # Up to 0.3.0 a file did not say which notes an update outdates. Their wording is frozen.
    passing = "Older rows fade", "The estimates may", "Gradient descent", "What cross-validation"
    notes = [note for note in notes if not re.fullmatch(r"Skipped \S+ empty lines?\.", note)]
    return {
        "reading_notes": tuple(note for note in notes if not note.startswith(passing)),
        "notes": tuple(note for note in notes if note.startswith(passing)),
    }
