"""`classify`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fitline.core.arrays import Array
from fitline.core.classify.neighbours.metrics import METRICS
from fitline.core.classify.scores import auc
from fitline.core.runtime.threads import blas_for
from fitline.errors import OptionError, listed, quoted, require_choice, require_number
from fitline.formula.matrix import rows_per_block
from fitline.model.classification import learners
from fitline.model.classification.classifier import Classifier
from fitline.model.classification.examples import Encoding, Examples, sample_of
from fitline.model.classification.folds import FOLDS
from fitline.model.classification.logistic import PENALTIES, logistic
from fitline.model.classification.preparing import prepare
from fitline.model.classification.trained import Assessment, Trained
from fitline.model.classification.validation import BASELINE, SCORES, CrossValidation, Method, Trial
from fitline.passes.model_frame import ModelFrame
from fitline.tables.reading import Reading

METHODS = ("logistic", "least-squares", "perceptron", "neighbors")  # the simplest first
# Of the perceptron. Its averaged weights settle long before it could separate the classes.
_COMPARED_EPOCHS, _MOST_EPOCHS = 20, 1000
_ON_A_CLUSTER = METHODS[:2]
_NEIGHBOURS = (81, 27, 9, 3, 1)


def classify(
    formula: str,
    data: Any,
    *,
    method: str = "auto",
    score: str = "log-loss",
    groups: str | None = None,
    order: str | None = None,
    missing: str = "drop",
    class_weight: str | Mapping[Any, float] | None = None,
    k: int | None = None,
    metric: str = "euclidean",
    reading: Reading | None = None,
) -> Classifier:
    """Learn to predict a class. Categories are encoded and numbers are scaled for you.

    Parameters
    ----------
    formula : str
        Such as ``"species ~ ."``. The dot leaves out row numbers and IDs.
    data, reading
        As in `fit`.
    method : "auto", "logistic", "least-squares", "perceptron" or "neighbors"
        "auto" compares them in five-fold cross-validation, and takes the first in this list that
        is within a standard error of the best.
    score : "log-loss", "accuracy", "balanced-accuracy" or "auc"
        What the methods are compared by.
    groups : str
        A column, such as the patient, whose rows are held out together.
    order : str
        A column of times. Rows are then scored by models of earlier rows.
    missing : "drop" or "impute"
        "impute" learns from rows with gaps, and answers for those and for unseen levels.
    class_weight : "balanced" or dict
        What it costs to miss a row of each class. It moves the labels, and not the shares.
    k : int
        The number of neighbours. By default it is chosen by cross-validation.
    metric : str
        What "near" means; see `KNeighborsClassifier`.

    Examples
    --------
    >>> data = {"size": [1, 2, 3, 4, 11, 12, 13, 14], "kind": list("aaaabbbb")}
    >>> model = classify("kind ~ size", data, method="logistic")
    >>> model.predict({"size": [3]})["label"].tolist()
    ['a']
    """
    require_choice("method", method, ("auto", *METHODS))
    require_choice("score", score, SCORES)
    require_choice("missing", missing, ("drop", "impute"))
    require_choice("metric", metric, [name for name in METRICS if name != "minkowski"])
    if k is not None:
        require_number("k", k, 1, whole=True)
    asks_neighbours = k is not None or metric != "euclidean"
    if asks_neighbours and method not in ("auto", "neighbors"):
        raise OptionError(f"k and metric go with method='neighbors' or 'auto', not {method!r}.")
    roles = _roles(groups, order)
    frame, encoding, notes = prepare(formula, data, roles, reading, missing == "impute")
    rows = frame.survey.tally.used
    names: tuple[str, ...] = METHODS if method == "auto" else (method,)
    if k is not None and k > rows:
        raise OptionError(f"k is {k:,}, but there are only {rows:,} usable rows.")
    if frame.dataset.is_remote:
        if method not in ("auto", *_ON_A_CLUSTER) or asks_neighbours:
            raise OptionError(
                "On a Dask cluster, only method='logistic' or 'least-squares' is available."
            )
        if method == "auto":
            names = _ON_A_CLUSTER
            notes.append("On a Dask cluster only logistic regression and least squares are tried.")
    sizes = [k] if k else [size for size in _NEIGHBOURS if size <= max(rows / 3, 1)]
    epochs = _COMPARED_EPOCHS if method == "auto" else _MOST_EPOCHS
    methods = {
        # Its penalty is chosen by held-out log loss, which is all the calibration that it needs.
        "logistic": Method(logistic, PENALTIES, needs_calibration=False),
        "least-squares": Method(lambda examples, _: [learners.least_squares(examples)]),
        "perceptron": Method(lambda examples, _: [learners.perceptron(examples, epochs)]),
        "neighbors": Method(partial(learners.neighbours, metric=metric), sizes),
    }
    weights = _class_weights(class_weight, encoding, frame)
    tried = {name: methods[name] for name in names}
    with blas_for(rows * encoding.width**2):
        return _best_of(tried, frame, encoding, score, weights, notes)


def _roles(groups: str | None, order: str | None) -> dict[str, str]:
    if groups is not None and order is not None:
        raise OptionError(
            "Give groups to score on new groups, or order to score on later rows, but not both."
        )
    for option, name in (("groups", groups), ("order", order)):
        if name is not None and not isinstance(name, str):
            raise OptionError(f"{option} takes the name of one column.")
    return {
        role: name for role, name in (("cluster", groups), ("order", order)) if name is not None
    }


def _class_sizes(encoding: Encoding, frame: ModelFrame) -> Array:
    counts = frame.survey.levels[frame.spec.response_fields[0].name]
    return np.array([counts[name] for name in encoding.classes])


def _class_weights(given: Any, encoding: Encoding, frame: ModelFrame) -> Array | None:
    if given is None:
        return None
    if isinstance(given, Mapping):
        weights = np.ones(len(encoding.classes))
        for label, weight in given.items():
            require_number(f"the class_weight of {quoted(str(label))}", weight, 0, strict=True)
            weights[encoding.code_of(label, "class_weight")] = weight
        return weights
    if not isinstance(given, str) or given != "balanced":
        raise OptionError("class_weight takes 'balanced', or a weight for each of some classes.")
    sizes = _class_sizes(encoding, frame)
    return sizes.mean() / sizes


def _best_of(
    methods: Mapping[str, Method],
    frame: ModelFrame,
    encoding: Encoding,
    score: str,
    weights: Array | None,
    notes: list[str],
) -> Classifier:
    tally, widest = frame.survey.tally, max(len(encoding.classes), encoding.width)
    dataset = frame.dataset.in_pieces(min(rows_per_block(encoding.design), 4_000_000 // widest))
    sample = sample_of(dataset, encoding, tally.used)
    if sample.size < tally.used:
        notes.append(
            f"The scores are from a sample of {sample.size:,} rows; the model learned from all."
        )
    validation = CrossValidation(encoding, sample, score, weights)
    trials = {name: validation.trial(method) for name, method in methods.items()}
    best, shares = validation.winner(trials)
    trial = trials[best]
    examples = Examples(encoding, sample if sample.size == tally.used else dataset)
    (rule,) = methods[best].learn(examples, [trial.setting])
    places = dataset.locations(rule.rows) if isinstance(rule, learners.NeighbourRule) else {}
    trained = Trained(
        encoding,
        best,
        rule,
        {name: validation.confusion(own.shares) for name, own in trials.items()},
        tally,
        [*notes, *_cautions(frame, encoding, best, rule)],
        frame.read_settings,
        None if "file" in places else places.get("line"),
        replace(trial.calibration, rows=tally.used),
        _assessment(validation, trials, shares, methods[best], trial),
        weights,
    )
    return Classifier(trained, frame, validation.held_out(shares))


def _assessment(
    validation: CrossValidation,
    trials: Mapping[str, Trial],
    shares: Array,
    method: Method,
    trial: Trial,
) -> Assessment:
    def scored(shares: Array) -> list[float]:
        return [validation.log_loss(shares), auc(validation.codes, shares)]

    by_method = {name: scored(own.shares) for name, own in trials.items()}
    by_method[BASELINE] = [validation.log_loss(validation.baseline), 0.5]
    tried = method.settings[: len(trial.losses)]
    search = np.column_stack((tried, trial.losses)) if len(trial.losses) > 1 else None
    log_loss, area = scored(shares)
    confusion, is_useful = validation.confusion(shares), validation.beats_baseline(shares)
    return Assessment(validation.score, log_loss, area, confusion, is_useful, by_method, search)


def _cautions(
    frame: ModelFrame, encoding: Encoding, method: str, rule: learners.Rule
) -> Iterator[str]:
    sizes = zip(encoding.classes, _class_sizes(encoding, frame), strict=True)
    if rare := [name for name, size in sizes if size < FOLDS]:
        yield (
            f"Fewer than {FOLDS} rows: {listed(rare)}. Scores for such a class are unreliable, "
            "and a single row is always missed."
        )
    if method == "least-squares":
        aliased = [encoding.names[j] for j in encoding.selected if not rule.scores[1 + j].any()]
        if aliased:
            yield f"Aliased, so not used: {listed(aliased)}."
    if isinstance(rule, learners.LinearRule) and not rule.converged:
        yield "The fit stopped before it converged, so its coefficients may be inexact."
