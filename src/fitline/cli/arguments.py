"""The commands and their options. Nothing heavy is imported here, so that help is instant."""

import argparse
from dataclasses import fields
from typing import Any

from fitline.methods.options import RULES, Options, described
from fitline.version import __version__

_FILES = "text, Parquet, xlsx, Stata, SPSS or SAS files, or globs; - is standard input"
_FORMULAS = """formulas:
  y ~ a + b          two predictors; text columns are categories
  y ~ .              every other column
  y ~ a * b          a, b and their interaction a:b
  y ~ poly(x)        a polynomial, its degree chosen by BIC; poly(x, 3) fixes it
  y ~ s(x)           a smooth curve; ns(x, 4) is a natural spline
  y ~ x | firm       a level of its own for each firm, absorbed
  log(y) ~ C(month) + I(a / b) + `unit price`

example:
  fitline fit penguins.csv "body_mass_g ~ poly(flipper_length_mm) + species + sex"
"""


class _Command(argparse.ArgumentParser):
    """Lets options stand between the files and the formula."""

    _inside = False

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self._inside:
            return super().parse_known_args(args, namespace)
        self._inside = True
        return self.parse_known_intermixed_args(args, namespace)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "fitline", description="Fit linear models to tables, check them, and predict."
    )
    parser.add_argument("--version", action="version", version=f"fitline {__version__}")
    commands = parser.add_subparsers(
        dest="command", required=True, metavar="COMMAND", parser_class=_Command
    )

    def command(name: str, summary: str, epilog: str | None = None) -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=summary,
            description=summary.capitalize() + ".",
            epilog=epilog,
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            usage=f"fitline {name} {'FILE... FORMULA' if epilog else 'MODEL FILE...'} [options]",
        )

    rules = "".join(f"  {rule}\n" for rule in RULES)
    epilog = f"the model's options combine freely, except that:\n{rules}\n{_FORMULAS}"
    _fit_options(command("fit", "fit a regression and check it", epilog))
    example = 'example:\n  fitline classify penguins.csv "species ~ ."'
    _classify_options(command("classify", "learn to predict a class", example))
    _predict_options(command("predict", "predict new rows with a saved model"))
    _update_options(command("update", "add rows to a saved regression"))
    for subparser in commands.choices.values():
        add = subparser.add_argument
        add("--json", action="store_true", help="print the results as one JSON object")
        _reading_options(subparser)
    return parser


def _model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help=_FILES)
    add("formula", metavar="FORMULA", help='such as "y ~ a + b", in quotes')
    add("--save", metavar="MODEL", help="save the model to this file")
    add("--scheduler", metavar="ADDRESS", help="let this Dask cluster's workers read the files")
    add("--report", metavar="PAGE", help="write an HTML report to this file")


def _fit_options(parser: argparse.ArgumentParser) -> None:
    _model_options(parser)
    checking = parser.add_mutually_exclusive_group().add_argument
    checking("--no-check", action="store_true", help="skip the checks")
    checking("--remedies", action="store_true", help="look for a plan even on large data")
    checking("--mend", action="store_true", help="follow the plan, and give the mended model")
    add = parser.add_argument_group(
        "questions, such as --means 'type | sex + age=30,50'"
    ).add_argument
    add("--anova", action="store_const", const=True, help="test each term")
    add(
        "--means",
        metavar="A|BY",
        help="the mean for each level, with the other predictors balanced",
    )
    add("--contrasts", metavar="A|BY", help="the differences of those means")
    add("--adjust", metavar="KIND", help="for contrasts: tukey, holm, bonferroni or none")
    add("--versus", metavar="LEVEL", help="compare each level with this one only")
    add("--slopes", metavar="X|BY", help="the mean slope, or the mean change from the base level")
    add("--scale", choices=("response", "link", "original"), help="of those, as in predict")
    add(
        "--test",
        action="append",
        metavar="HYPOTHESIS",
        help="such as 'a = b'; repeat for a joint test",
    )
    add = parser.add_argument_group("the model").add_argument
    for option in fields(Options):
        kind: dict[str, Any] = {"metavar": "COLUMN" if "column" in option.metadata else "KIND"}
        if bounds := option.metadata.get("bounds"):
            kind = {"type": int if "whole" in bounds else float, "metavar": "NUMBER"}
        if option.metadata.get("several"):
            kind["action"] = "append"
        add("--" + option.name.replace("_", "-"), help=described(option), **kind)


def _classify_options(parser: argparse.ArgumentParser) -> None:
    _model_options(parser)
    add = parser.add_argument
    methods = "auto", "logistic", "least-squares", "perceptron", "neighbors"
    add("--method", choices=methods, help="auto, the default, takes the best on held-out rows")
    scores = "log-loss", "accuracy", "balanced-accuracy", "auc"
    add("--score", choices=scores, help="what the methods are compared by (default: log-loss)")
    add("--groups", metavar="COLUMN", help="hold out the rows of each group together")
    add("--order", metavar="COLUMN", help="score on rows later than those learned from")
    add("--impute", action="store_true", help="fill gaps, and answer for unseen levels")
    weight = "balanced, or what it costs to miss a class, such as bad=5; may be repeated"
    add("--class-weight", action="append", metavar="CLASS=WEIGHT", help=weight)
    add("--coefficients", action="store_true", help="print a linear method's coefficients")
    add("--out-of-fold", metavar="OUT", help="write the held-out shares to this CSV file")
    k = "the number of neighbours (default: chosen by cross-validation)"
    add("--k", type=int, metavar="N", help=k)
    metric = "euclidean (default), manhattan, chebyshev, cosine, hamming, mahalanobis or gower"
    add("--metric", metavar="NAME", help=metric)


def _saved_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file written by --save")
    parser.add_argument("files", nargs="+", metavar="FILE", help=_FILES)


def _update_options(parser: argparse.ArgumentParser) -> None:
    _saved_model_options(parser)
    add = parser.add_argument
    add("--save", metavar="NEW", help="save the result here (default: replace MODEL)")
    forgetting = "below 1, each new row fades those before it"
    add("--forgetting", type=float, default=1.0, metavar="FACTOR", help=forgetting)


def _predict_options(parser: argparse.ArgumentParser) -> None:
    _saved_model_options(parser)
    add = parser.add_argument
    output = "a .csv or .parquet file (default: CSV on standard output)"
    add("-o", "--output", metavar="OUT", type=lambda out: None if out == "-" else out, help=output)
    interval = "add bounds for the mean, or for a new observation"
    add("--interval", choices=("confidence", "prediction"), help=interval)
    neighbors = "show the training rows behind each answer"
    add("--neighbors", action="store_const", const=True, help=neighbors)
    threshold = "name the second of two classes from this share up; bad=0.2 says which class"
    add("--threshold", metavar="[CLASS=]SHARE", help=threshold)
    scale = "link gives a family's linear predictor; original undoes a transformed response"
    add("--scale", choices=("response", "link", "original"), help=scale)
    add("--level", type=float, help="the interval's coverage (default: 0.95)")


def _reading_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("files that are ambiguous").add_argument
    sheet = "the sheet of a workbook (default: the first that is visible)"
    add("--sheet", metavar="NAME", help=sheet)
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, '.' or ','")
    add("--date-order", choices=("dmy", "mdy", "ymd"), help="the order of day, month and year")
    add("--clock", choices=("h:m", "m:s"), help="whether 59:30 is in hours or in minutes")
    header = "whether a line names the columns; if none does, they are V1, V2, ..."
    add("--header", action=argparse.BooleanOptionalAction, help=header)
    missing = "a cell that means missing, in place of the usual; may be repeated"
    add("--missing", action="append", metavar="TEXT", help=missing)
    skip_lines = "lines of units, totals or notes to leave out, such as 2,14-16,40- or a.csv:2"
    add("--skip-lines", action="append", metavar="LINES", help=skip_lines)
    add("--keep-totals", action="store_true", help="take rows that look like totals as data")
    level_case = "whether Male and male are two levels or one"
    add("--level-case", choices=("keep", "merge"), help=level_case)
    add("--encoding", metavar="NAME", help="if not UTF-8, UTF-16 or Windows-1252")
