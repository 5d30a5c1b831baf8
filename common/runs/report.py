"""`report.html`: one file, with no outside reference, that shows a run's scores, curves and figures."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from common.config import flatten
from common.data import images
from common.runs.folder import Results

NOT_CURVES = ("step", "epoch", "seconds", "phase", "split", "examples_per_second", "input_share")


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[Any]
    rows: Sequence[Sequence[Any]]
    note: str = ""


@dataclass(frozen=True)
class Plot:
    title: str
    figure: Figure  # made with `Figure()`, not pyplot, which wants a display and keeps figures alive
    note: str = ""


@dataclass(frozen=True)
class Gallery:
    title: str
    items: Sequence[tuple[Image.Image | np.ndarray, Sequence[str]]]  # a picture and its lines of text
    note: str = ""
    width: int = 200  # of each picture on the page, in pixels


Section = Table | Plot | Gallery


def scores_table(results: Results, note: str = "") -> Table:
    flat = {split: dict(flatten(metrics)) for split, metrics in results.items()}
    names = dict.fromkeys(name for metrics in flat.values() for name in metrics)
    rows = [[name, *(metrics.get(name) for metrics in flat.values())] for name in names]
    return Table("Scores", ["", *flat], rows, note)


def render(title: str, sections: Sequence[Section], command: str = "") -> bytes:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(cell=cell, plot_uri=_plot_uri, picture_uri=_picture_uri)
    template = environment.from_string(resources.files("common.runs").joinpath("report.html").read_text())
    return template.render(title=title, sections=sections, command=command).encode(errors="replace")


def curves(rows: Sequence[Mapping[str, Any]]) -> list[Plot]:
    names = list(dict.fromkeys(name for row in rows for name in row if name not in NOT_CURVES))
    if not names:
        return []
    columns = min(len(names), 4)
    lines = -(-len(names) // columns)
    figure = Figure(figsize=(3 * columns, 2.3 * lines), layout="constrained")
    for position, name in enumerate(names, 1):
        axes = figure.add_subplot(lines, columns, position, title=name, xlabel="step")
        for split, style in (("train", "C0-"), ("validation", "C1.-")):
            points = [(row["step"], row[name]) for row in rows if row["split"] == split and name in row]
            if points:
                axes.plot(*zip(*points, strict=True), style, label=split)
        axes.legend(frameon=False, fontsize="small")
    return [Plot("Training", figure)]


def cell(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.4f}" if value == 0 or 1e-3 <= abs(float(value)) < 1e3 else f"{value:.6g}"
    return "-" if value is None else str(value)


def _plot_uri(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def _picture_uri(picture: Image.Image | np.ndarray, width: int) -> str:
    image = images.load(picture).image
    image.thumbnail((2 * width, 2 * width))
    return "data:image/webp;base64," + base64.b64encode(images.encode(image, "WEBP", quality=85)).decode()
