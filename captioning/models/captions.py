"""Generated tokens as text."""

import math
from typing import NamedTuple

from captioning.models.decoding import Captions
from captioning.text.tokenizer import Tokenizer


class Caption(NamedTuple):
    ids: list[int]  # without the end
    text: str
    confidence: float  # the geometric mean of its tokens' probabilities
    cut_off: bool

    def row(self) -> dict[str, str | float | bool]:
        return {"caption": self.text, "confidence": round(self.confidence, 4), "cut_off": self.cut_off}


def read(captions: Captions, tokenizer: Tokenizer) -> list[Caption]:
    found = []
    for tokens, mask, log_probability in zip(*captions[:3], strict=True):
        written = tokens[mask].tolist()
        cut_off = written[-1] != tokenizer.special.end
        ids = written if cut_off else written[:-1]
        found.append(Caption(ids, tokenizer.decode(ids), math.exp(log_probability / (len(ids) + 1)), cut_off))
    return found
