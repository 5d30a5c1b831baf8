"""What report.html shows of the captions."""

import numpy as np

from captioning.config import Settings
from captioning.data import sources
from captioning.models.captions import Caption
from captioning.scoring.evaluation import Assessment
from captioning.ui import figures


def test_the_worst_captions_are_not_perfect_ones():
    split = sources.prepare("demo", Settings().data.updated({"demo_scenes": 40}))["train"]
    texts = [references[0].upper() + "." for references in split.column("captions")]
    texts[7] = "a wrong one"
    captions = [Caption([], text, 0.5, False) for text in texts]
    worst = figures.sections(
        split, Assessment({"cider": 1.0}, captions, np.arange(len(texts), dtype=float)), None
    )[1]
    assert [lines[0] for _, lines in worst.items] == ["Model: a wrong one"]
