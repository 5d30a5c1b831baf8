"""The captioning part of `report.html`."""

from itertools import islice

import numpy as np
from jaxtyping import Int

from captioning.metrics.tokenizer import tokenize
from captioning.scoring.evaluation import Assessment
from captioning.serving import heat_maps
from captioning.serving.predictor import Captioner
from common.data import images
from common.data.dataset import Split
from common.runs.report import Gallery, Section

SHOWN = 12
HEAT_MAPS_SHOWN = 2


def sections(split: Split, assessment: Assessment, captioner: Captioner | None) -> list[Section]:
    """With a captioner, also its heat maps."""
    has_cider = assessment.metrics["cider"] is not None

    def gallery(title: str, rows: np.ndarray, note: str) -> Gallery:
        items = []
        for row in rows:
            record, caption = split[row], assessment.captions[row]
            score = f", and scored {assessment.ciders[row]:.2f} in CIDEr" * has_cider
            lines = [
                f"Model: {caption.text}",
                f"Reference: {record['captions'][0]}",
                f"{caption.confidence:.0%} sure{score}",
            ]
            items.append((images.load(record["image"], at_least=400).image, lines))
        return Gallery(f"{title} ({split.name})", items, note, 170)

    sample = np.random.default_rng(0).permutation(len(split))[:SHOWN]
    found: list[Section] = [gallery("Captions chosen at random", sample, "Each with its first reference.")]
    if has_cider and len(worst := _worst(split, assessment)):
        found.append(
            gallery("The worst captions", worst, "The lowest scores, of those that match no reference.")
        )
    if captioner:
        pictures = [captioner.prepare(split[row]["image"]) for row in sample[:HEAT_MAPS_SHOWN]]
        for picture, (caption, words, attention) in zip(pictures, captioner.explain(pictures), strict=True):
            tiles = zip(heat_maps.tiles(picture.view, attention), ([word] for word in words), strict=True)
            note = f'Bright where it looked as it wrote each word of "{caption.text}".'
            found.append(Gallery("Where the decoder looked", list(tiles), note, 110))
    return found


def _worst(split: Split, assessment: Assessment) -> Int[np.ndarray, " shown"]:
    """A perfect caption can have the lowest CIDEr, if it is short or its words are common."""
    references = split.column("captions")
    flawed = (
        row
        for row in np.argsort(assessment.ciders, kind="stable")
        if tokenize(assessment.captions[row].text) not in map(tokenize, references[row])
    )
    return np.fromiter(islice(flawed, SHOWN), int)
