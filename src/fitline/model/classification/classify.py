"""`classify`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from fitline.core.arrays import Array
from fitline.core.classify.neighbours.metrics import METRICS
from fitline.errors import (
    DataError,
    FormulaError,
    OptionError,
    listed,
    quoted,
    require_choice,
    require_number,
)
from fitline.formula.bases.levels import sorted_levels
from fitline.formula.matrix import rows_per_block
from fitline.methods.fitting import learn_design
from fitline.model.classification import learners, validation
from fitline.model.classification.classifier import Classifier
from fitline.model.classification.examples import FOLDS, SAMPLE_ROWS, Encoding, Examples, sample_of
from fitline.model.classification.trained import Trained
from fitline.passes.model_frame import ModelFrame
from fitline.tables.reading import Reading

METHODS = ("least-squares", "perceptron", "neighbors")
_MOST_CLASSES = 1000


def classify(
    formula: str,
    data: Any,
    *,
    method: str = "auto",
    k: int | None = None,
    metric: str = "euclidean",
    reading: Reading | None = None,
) -> Classifier:
    """Learn to predict a class. Categories are encoded and numbers are scaled for you.

    Parameters
    ----------
    formula : str
        Such as ``"species ~ ."``.
    data, reading
        As in `fit`.
    method : "auto", "least-squares", "perceptron" or "neighbors"
        "auto" takes the most accurate in stratified five-fold cross-validation.
    k : int
        The number of neighbours. By default it is chosen by leave-one-out.
    metric : str
        What "near" means; see `KNeighborsClassifier`.

    Examples
    --------
    >>> data = {"size": [1, 2, 3, 4, 11, 12, 13, 14], "kind": list("aaaabbbb")}
    >>> model = classify("kind ~ size", data, method="least-squares")
    >>> model.predict({"size": [3]})["label"].tolist()
    ['a']
    """
    require_choice("method", method, ("auto", *METHODS))
    require_choice("metric", metric, [name for name in METRICS if name != "minkowski"])
    if k is not None:
        require_number("k", k, 1, whole=True)
    if (k is not None or metric != "euclidean") and method not in ("auto", "neighbors"):
        raise OptionError(f"k and metric go with method='neighbors' or 'auto', not {method!r}.")
    frame = ModelFrame.of_formula(formula, data, {}, reading, labelled=True)
    notes, rows = frame.notes() + frame.survey.tally.notes(), frame.survey.tally.used
    if k is not None and k > rows:
        raise OptionError(f"k is {k:,}, but there are only {rows:,} usable rows.")
    if frame.dataset.is_remote:
        if method not in ("auto", "least-squares") or k is not None or metric != "euclidean":
            raise OptionError("On a Dask cluster, only method='least-squares' is available.")
        if method == "auto":
            notes.append("On a Dask cluster only least squares is tried.")
        method = "least-squares"
    choices: dict[str, learners.Learner] = {
        "least-squares": learners.least_squares,
        "perceptron": learners.perceptron,
        "neighbors": partial(learners.neighbours, k=k, metric=metric),
    }
    choices = choices if method == "auto" else {method: choices[method]}
    return Classifier(_best_of(choices, frame, notes), frame)


def _best_of(
    choices: Mapping[str, learners.Learner], frame: ModelFrame, notes: list[str]
) -> Trained:
    encoding, tally = _encoding(frame), frame.survey.tally
    piece_rows = min(rows_per_block(encoding.design), 4_000_000 // len(encoding.classes))
    dataset = frame.dataset.in_pieces(piece_rows)
    examples = Examples(encoding, dataset)
    if list(choices) == ["least-squares"] and (tally.used > SAMPLE_ROWS or dataset.is_remote):
        confusions = {"least-squares": validation.streamed_least_squares(encoding, dataset)}
    else:
        sample = sample_of(dataset, encoding, tally.used)
        confusions = {
            name: validation.cross_validated(learn, encoding, sample)
            for name, learn in choices.items()
        }
        if sample.size == tally.used:
            examples = Examples(encoding, sample)
        else:
            notes.append(
                f"The scores are from a sample of {sample.size:,} rows; the model learned from all."
            )
    # Of equals, the first, which is the simplest.
    best = max(confusions, key=lambda name: validation.accuracies(confusions[name])[0])
    rule = choices[best](examples)
    notes += _cautions(frame, encoding, best, rule.scores)
    places = dataset.locations(rule.rows) if isinstance(rule, learners.NeighbourRule) else {}
    lines = None if "file" in places else places.get("line")
    return Trained(encoding, best, rule, confusions, tally, notes, frame.read_settings, lines)


def _cautions(frame: ModelFrame, encoding: Encoding, method: str, scores: Array) -> Iterator[str]:
    counts, design = frame.survey.levels[frame.spec.response_fields[0].name], encoding.design
    if rare := [name for name in encoding.classes if counts[name] < FOLDS]:
        yield (
            f"Fewer than {FOLDS} rows: {listed(rare)}. Scores for such a class are unreliable, "
            "and a single row is always missed."
        )
    if method == "least-squares":
        aliased = [design.name(1 + j) for j in design.selected if not scores[1 + j].any()]
        if aliased:
            yield f"Aliased, so not used: {listed(aliased)}."


def _encoding(frame: ModelFrame) -> Encoding:
    spec = frame.spec
    if not spec.terms or not spec.intercept or spec.chooses_degrees:
        raise FormulaError(
            "A classifier needs a predictor and the intercept, and each poly() needs its degree."
        )
    if spec.offsets:
        raise FormulaError("A classifier takes no offset. Use fit with family='binomial'.")
    name = spec.response_fields[0].name
    counts = frame.survey.levels[name]
    _require_classes(name, counts, spec.kinds[name] == "number")
    design = replace(learn_design(frame.sample()), centred=frozenset())
    return Encoding(design, sorted_levels(list(counts), frame.declared_orders()[name]))


def _require_classes(column: str, counts: Mapping[str, int], numeric: bool) -> None:
    if len(counts) < 2:
        raise DataError(
            f"Every usable row of {quoted(column)} is {listed(counts)}. A classifier needs "
            "two classes or more."
        )
    rows = sum(counts.values())
    fractional = numeric and any("." in level for level in counts)
    if len(counts) > min(max(rows / 3, 5), 10 if fractional else _MOST_CLASSES):
        limit = f"The limit is {_MOST_CLASSES:,}, with three rows to a class on average."
        advice = "To predict a number, use fit." if numeric else limit
        raise DataError(
            f"{quoted(column)} has {len(counts):,} different values in {rows:,} rows, too "
            f"many to be classes. {advice}"
        )
