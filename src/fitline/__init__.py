"""Linear models that get every digit right and say what is wrong with the fit.

Names are imported when they are first used, so that the command line does not wait for
scikit-learn and the estimators do not wait for the file readers.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fitline import errors as errors
from fitline.errors import FitlineError as FitlineError
from fitline.version import __version__ as __version__

if TYPE_CHECKING:
    from fitline.estimators.elastic_net import ElasticNet as ElasticNet
    from fitline.estimators.elastic_net import Lasso as Lasso
    from fitline.estimators.elastic_net_cv import ElasticNetCV as ElasticNetCV
    from fitline.estimators.elastic_net_cv import LassoCV as LassoCV
    from fitline.estimators.generalised import GammaRegressor as GammaRegressor
    from fitline.estimators.generalised import PoissonRegressor as PoissonRegressor
    from fitline.estimators.gradient_descent import (
        GradientDescentRegressor as GradientDescentRegressor,
    )
    from fitline.estimators.least_squares import LinearRegression as LinearRegression
    from fitline.estimators.least_squares import Ridge as Ridge
    from fitline.estimators.least_squares_classifier import (
        LeastSquaresClassifier as LeastSquaresClassifier,
    )
    from fitline.estimators.least_squares_classifier import RidgeClassifier as RidgeClassifier
    from fitline.estimators.logistic import LogisticRegression as LogisticRegression
    from fitline.estimators.logistic import LogisticRegressionCV as LogisticRegressionCV
    from fitline.estimators.neighbours import KNeighborsClassifier as KNeighborsClassifier
    from fitline.estimators.neighbours import KNeighborsRegressor as KNeighborsRegressor
    from fitline.estimators.perceptron import Perceptron as Perceptron
    from fitline.estimators.polynomial import PolynomialRegression as PolynomialRegression
    from fitline.estimators.ransac import RANSACRegressor as RANSACRegressor
    from fitline.estimators.ridge_cv import RidgeCV as RidgeCV
    from fitline.model.classification.classifier import Classifier as Classifier
    from fitline.model.classification.classify import classify as classify
    from fitline.model.comparing import compare as compare
    from fitline.model.fit import fit as fit
    from fitline.model.groups.groups import Groups as Groups
    from fitline.model.linear import Model as Model
    from fitline.model.saving.loading import load as load
    from fitline.model.side_by_side import table as table
    from fitline.tables.read.opening import on_cluster as on_cluster
    from fitline.tables.reading import Reading as Reading
    from fitline.tables.result import Table as Table

_HOMES = {
    "fit": "model.fit",
    "Groups": "model.groups.groups",
    "on_cluster": "tables.read.opening",
    "Model": "model.linear",
    "compare": "model.comparing",
    "table": "model.side_by_side",
    "load": "model.saving.loading",
    "Reading": "tables.reading",
    "Table": "tables.result",
    "LinearRegression": "estimators.least_squares",
    "Ridge": "estimators.least_squares",
    "RidgeCV": "estimators.ridge_cv",
    "Lasso": "estimators.elastic_net",
    "ElasticNet": "estimators.elastic_net",
    "LassoCV": "estimators.elastic_net_cv",
    "ElasticNetCV": "estimators.elastic_net_cv",
    "GradientDescentRegressor": "estimators.gradient_descent",
    "PolynomialRegression": "estimators.polynomial",
    "PoissonRegressor": "estimators.generalised",
    "GammaRegressor": "estimators.generalised",
    "LogisticRegression": "estimators.logistic",
    "LogisticRegressionCV": "estimators.logistic",
    "LeastSquaresClassifier": "estimators.least_squares_classifier",
    "RidgeClassifier": "estimators.least_squares_classifier",
    "RANSACRegressor": "estimators.ransac",
    "Perceptron": "estimators.perceptron",
    "KNeighborsClassifier": "estimators.neighbours",
    "KNeighborsRegressor": "estimators.neighbours",
    "classify": "model.classification.classify",
    "Classifier": "model.classification.classifier",
}
__all__ = ["FitlineError", "errors"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fitline' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"fitline.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
