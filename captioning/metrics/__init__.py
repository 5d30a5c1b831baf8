"""BLEU, ROUGE-L and CIDEr-D of raw captions, equal to coco-caption's, in NumPy."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from jaxtyping import Float

from captioning.metrics.bleu import corpus_bleu
from captioning.metrics.cider import CiderD
from captioning.metrics.rouge import rouge_l
from captioning.metrics.tokenizer import tokenize


class Scorer:
    """Tokenises and indexes each image's references once, to score one candidate an image many times."""

    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        if any(isinstance(captions, str) for captions in references):
            raise TypeError("The references of each image must be a list of captions, not one string.")
        self._references = [list(map(tokenize, captions)) for captions in references]
        self._cider = CiderD([list(map(_words, captions)) for captions in self._references])

    @property
    def why_no_cider(self) -> str | None:
        if self._cider.is_defined:
            return None
        case = "for one image" if len(self._references) == 1 else "when all images share their references"
        return f"CIDEr is undefined {case}: it weighs a phrase by how few of the images have it."

    def score(self, candidates: Sequence[str]) -> dict[str, float | None]:
        """`cider` is None where `why_no_cider` gives a reason."""
        tokens = self._tokenize(candidates)
        words = list(map(_words, tokens))
        bleus = corpus_bleu(words, self._cider.index)
        ciders = self._cider.scores(range(len(words)), words)
        return {
            **{f"bleu{order}": value for order, value in enumerate(bleus, 1)},
            "rouge_l": fmean(map(rouge_l, tokens, self._references)),
            "cider": None if self.why_no_cider else float(ciders.mean()),
        }

    def image_ciders(self, candidates: Sequence[str]) -> Float[np.ndarray, " image"]:
        """Each image's CIDEr-D. Their mean is the `cider` of `score`."""
        return self._cider.scores(range(len(candidates)), list(map(_words, self._tokenize(candidates))))

    def _tokenize(self, candidates: Sequence[str]) -> list[list[str]]:
        if len(candidates) != len(self._references):
            raise ValueError(
                f"Got {len(candidates)} candidates, but references for {len(self._references)} images."
            )
        return list(map(tokenize, candidates))


def score(candidates: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, float | None]:
    """Scores one candidate an image against that image's references."""
    return Scorer(references).score(candidates)


def _words(tokens: list[str]) -> list[str]:
    """Splits tokens like "2 1/2", which coco-caption takes as one word in ROUGE-L, but two in the others."""
    text = " ".join(tokens)
    return text.split() if "\N{NO-BREAK SPACE}" in text else tokens
