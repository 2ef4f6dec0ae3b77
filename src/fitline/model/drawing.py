"""Charts as a figure, which may also be saved."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from fitline.errors import require_choice
from fitline.render.chart import Chart
from fitline.render.figures import figure_of, image_of
from fitline.tables.write.atomic import PICTURE, PathLike, atomic


def draw(charts: Sequence[Chart], path: PathLike | None, heading: str = "") -> Figure:
    if path is None:
        return figure_of(charts, heading)
    kind = Path(path).suffix[1:].lower()
    require_choice("the ending of path", kind, ("png", "svg", "pdf"))
    with atomic(path, PICTURE) as stream:
        figure = figure_of(charts, heading)
        stream.write(image_of(figure, kind))
    return figure
