"""One file for each kind of term. A kind that a formula calls by name is listed here."""

from fitline.formula.bases.basis import Basis
from fitline.formula.bases.polynomial import Polynomial
from fitline.formula.bases.splines import NaturalSpline, Smooth

TERM_FUNCTIONS: dict[str, type[Basis]] = {"poly": Polynomial, "ns": NaturalSpline, "s": Smooth}
