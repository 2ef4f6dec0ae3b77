"""What a saved model holds. These names are the file format: see docs/model-format.md."""

from dataclasses import asdict
from typing import Any

from fitline.core.degree import Sweep
from fitline.core.polynomial import NewtonBasis
from fitline.core.solution import Solution
from fitline.core.summary import Frame, Summary
from fitline.formula.design import Design
from fitline.formula.specification import Specification
from fitline.formula.survey import Tally
from fitline.model.carried import Carried
from fitline.model.options import Options
from fitline.model.state import Fit
from fitline.stats.fit_stats import FitStats

Record = dict[str, Any]


def pick(source: Any, names: str) -> Record:
    return {name: getattr(source, name) for name in names.split()}


def specification_record(spec: Specification) -> Record:
    return pick(spec, "formula dot kinds roles labelled")


def design_record(design: Design) -> Record:
    return {
        "specification": specification_record(design.spec),
        "bases": {text: pick(basis, "nodes scales") for text, basis in design.bases.items()},
        "centred": sorted(design.centred),
        **pick(design, "levels ranges limits moments degrees"),
    }


def design_from(record: Record) -> Design:
    design = Design(
        Specification(**record["specification"]),
        record["levels"],
        {text: (low, high) for text, (low, high) in record["ranges"].items()},
        {text: NewtonBasis(**basis) for text, basis in record["bases"].items()},
        record["limits"],
        frozenset(record["centred"]),
        record["moments"],
        record["degrees"],
    )
    design.require_width()
    return design


def tally_from(record: Record) -> Tally:
    return Tally(**{**record, "examples": tuple(record["examples"])})


def fit_record(fit: Fit) -> Record:
    return {
        "design": design_record(fit.design),
        "options": asdict(fit.options),
        "tally": asdict(fit.tally),
        "stats": asdict(fit.stats),
        "sweeps": {text: asdict(sweep) for text, sweep in fit.sweeps.items()},
        "summary": pick(fit.summary.frame, "shift pilot")
        | pick(fit.summary, "gram noise blur count log_weight exact"),
        "solution": pick(fit.solution, "shift coef root kept rss delicate"),
        "carried": asdict(fit.carried),
        **pick(fit, "df own_spread blind details notes"),
    }


def fit_from(record: Record) -> Fit:
    summary, design = dict(record["summary"]), design_from(record["design"])
    return Fit(
        options=Options(**record["options"]),
        design=design,
        tally=tally_from(record["tally"]),
        summary=Summary(Frame(summary.pop("shift"), summary.pop("pilot")), **summary),
        solution=Solution(**record["solution"]),
        stats=FitStats(**record["stats"]),
        df=record["df"],
        sweeps={text: Sweep(**sweep) for text, sweep in record["sweeps"].items()},
        own_spread=record["own_spread"],
        blind=record.get("blind"),
        details=record["details"],
        notes=tuple(record["notes"]),
        carried=Carried.from_record(record["carried"], design.spec, design.levels),
    )
