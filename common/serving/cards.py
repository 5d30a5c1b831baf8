"""An answer as the apps show it: in one piece with the picture that was read, so the two cannot part."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Any

import jinja2
from PIL import Image

from common.data import images
from common.runs.report import picture_uri

SHOWN_SIDE = 640


@dataclass(frozen=True)
class Card:
    verdict: str
    remarks: Sequence[str] = ()
    marks: Sequence[tuple[str, Sequence[float]]] = ()  # a label, and a box in the picture's full size
    tiles: Sequence[tuple[str, Image.Image]] = ()
    name: str = ""
    picture: images.Picture | None = None


def percent(confidence: float) -> str:
    return f"{min(confidence, 0.99):.0%}"  # rounding up to 100% would claim certainty


def with_confidence(answer: Any, confidence: float) -> str:
    return f"{answer} ({percent(confidence)} sure)"


def render(cards: Sequence[Card], csv: str = "") -> str:
    return _template().render(cards=cards, side=SHOWN_SIDE, csv=base64.b64encode(csv.encode()).decode())


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(picture_uri=picture_uri)
    return environment.from_string(resources.files("common.serving").joinpath("cards.html").read_text())
