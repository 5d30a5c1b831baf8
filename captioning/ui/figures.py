"""The captioning part of `report.html`."""

import numpy as np

from captioning.scoring.evaluation import Assessment
from captioning.serving.predictor import Captioner
from common.data import images
from common.data.dataset import Split
from common.runs.report import Gallery, Section

SHOWN = 10
HEAT_MAPS_SHOWN = 2


def sections(split: Split, assessment: Assessment, captioner: Captioner | None) -> list[Section]:
    """With a captioner, also its heat maps."""
    has_cider = assessment.metrics["cider"] is not None

    def gallery(title: str, rows: np.ndarray) -> Gallery:
        items = [
            (
                images.load(record["image"], at_least=400).image,
                [
                    assessment.captions[row].text,
                    f"CIDEr {assessment.ciders[row]:.2f}. " * has_cider
                    + f"Reference: {record['captions'][0]}",
                ],
            )
            for row in rows
            for record in [split[row]]
        ]
        return Gallery(f"{title} ({split.name})", items, width=220)

    sample = np.random.default_rng(0).permutation(len(split))[:SHOWN]
    found: list[Section] = [gallery("Captions chosen at random", sample)]
    if has_cider:
        found.append(gallery("The worst captions", np.argsort(assessment.ciders, kind="stable")[:SHOWN]))
    if captioner:
        pictures = [captioner.prepare(split[row]["image"]) for row in sample[:HEAT_MAPS_SHOWN]]
        sheets = map(captioner.draw, pictures, captioner.explain(pictures))
        found.append(Gallery("Where the decoder looked", [(sheet, []) for sheet in sheets], width=900))
    return found
