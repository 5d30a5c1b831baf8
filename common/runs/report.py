"""`report.html`: one file, with no outside reference, that shows a run's scores, curves and figures."""

import base64
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from common.config import flatten
from common.data import images
from common.runs.folder import Results
from common.runs.glossary import Glossary, Headline, Term

NOT_CURVES = ("step", "epoch", "seconds", "phase", "split", "examples_per_second", "input_share")
SVG_METADATA = ("Creator", "Date", "Format", "Type")
PANEL_SIZE = (3.5, 2.5)  # in inches: as wide as a phone, so that its text is never shrunk
# From the root, a home folder, a drive or a share, as far as the last slash.
ABSOLUTE_FOLDER = re.compile(r"""(?<![^\s'"(])(?:~|[A-Za-z]:)?[/\\][^:\n]*[/\\]""")


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[Any]
    rows: Sequence[Sequence[Any]]
    note: str = ""
    headline: Headline | None = None


@dataclass(frozen=True)
class Plot:
    title: str
    panels: Sequence[tuple[str | Term, Axes]]  # a caption and a `panel()`; they wrap like words
    note: str = ""

    @property
    def width(self) -> int:
        return round(self.panels[0][1].figure.bbox.width * 0.85)


@dataclass(frozen=True)
class Gallery:
    title: str
    items: Sequence[tuple[Image.Image | np.ndarray, Sequence[str]]]  # a picture and its lines of text
    note: str = ""
    width: int = 200  # the least of each picture on the page, in pixels


Section = Table | Plot | Gallery


def panel(size: tuple[float, float] = PANEL_SIZE, **settings: Any) -> Axes:
    """Not by pyplot, which wants a display and keeps figures alive."""
    axes = Figure(figsize=size, dpi=100, layout="constrained").add_subplot(**settings)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def scores_table(results: Results, glossary: Glossary, note: str = "") -> Table:
    flat = {split: dict(flatten(metrics)) for split, metrics in results.items()}
    names = dict.fromkeys(name for metrics in flat.values() for name in metrics)
    rows = [[glossary.term(name), *(metrics.get(name) for metrics in flat.values())] for name in names]
    return Table("Scores", ["metric", *flat], rows, note, glossary.headline(results))


def without_folders(text: str) -> str:
    """A report is passed around, and a path that someone typed in a table tells whose machine it was."""
    return ABSOLUTE_FOLDER.sub("", text)


def render(title: str, sections: Sequence[Section], command: str = "") -> bytes:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(cell=cell, svg=_svg, picture_uri=picture_uri)
    template = environment.from_string(resources.files("common.runs").joinpath("report.html").read_text())
    return template.render(title=title, sections=sections, command=command).encode(errors="replace")


def curves(rows: Sequence[Mapping[str, Any]], glossary: Glossary) -> list[Plot]:
    panels = []
    for name in dict.fromkeys(name for row in rows for name in row if name not in NOT_CURVES):
        axes = panel(xlabel="step")
        axes.locator_params(axis="x", nbins=5, integer=True)
        for split, style in (("train", "C0-"), ("validation", "C1-")):
            points = [(row["step"], row[name]) for row in rows if row["split"] == split and name in row]
            if points:
                axes.plot(
                    *zip(*points, strict=True), style, label=split, marker="." if len(points) < 50 else ""
                )
        axes.legend(frameon=False)
        panels.append((glossary.term(name), axes))
    return [Plot("Training", panels)] if panels else []


def cell(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.4f}" if value == 0 or 1e-3 <= abs(float(value)) < 1e3 else f"{value:.6g}"
    return "-" if value is None else str(value)


def picture_uri(picture: Image.Image | np.ndarray, side: int) -> str:
    image = images.load(picture).image
    image.thumbnail((side, side))
    return "data:image/webp;base64," + base64.b64encode(images.encode(image, "WEBP", quality=85)).decode()


def _svg(axes: Axes) -> str:
    """With text as text, and in the page's own colour where it would be black."""
    figure, buffer = axes.get_figure(root=True), io.StringIO()
    assert figure
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(buffer, format="svg", transparent=True, metadata=dict.fromkeys(SVG_METADATA))
    drawing = buffer.getvalue()
    return drawing[drawing.index("<svg") :].replace("#000000", "currentColor")
