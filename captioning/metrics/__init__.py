"""BLEU, ROUGE-L and CIDEr-D of raw captions, equal to coco-caption's, in NumPy."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from jaxtyping import Float

from captioning.metrics.bleu import corpus_bleu
from captioning.metrics.cider import CiderD
from captioning.metrics.rouge import rouge_l
from captioning.metrics.tokenizer import tokenize


def score(candidates: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, float | None]:
    """Scores one candidate an image against that image's references.

    `cider` is None for a single image: CIDEr weighs an n-gram by how few of the images have it.
    """
    candidate_tokens, reference_tokens = _tokenize_all(candidates, references)
    candidate_words, cider = _prepare_ngrams(candidate_tokens, reference_tokens)
    bleus = corpus_bleu(candidate_words, cider.index)
    ciders = cider.scores(range(len(candidates)), candidate_words)
    return {
        **{f"bleu{order}": value for order, value in enumerate(bleus, 1)},
        "rouge_l": fmean(map(rouge_l, candidate_tokens, reference_tokens)),
        "cider": float(ciders.mean()) if len(candidates) > 1 else None,
    }


def image_ciders(
    candidates: Sequence[str], references: Sequence[Sequence[str]]
) -> Float[np.ndarray, " image"]:
    """Each image's CIDEr-D. Their mean is the `cider` of `score`."""
    candidate_words, cider = _prepare_ngrams(*_tokenize_all(candidates, references))
    return cider.scores(range(len(candidates)), candidate_words)


def _tokenize_all(
    candidates: Sequence[str], references: Sequence[Sequence[str]]
) -> tuple[list[list[str]], list[list[list[str]]]]:
    if len(candidates) != len(references):
        raise ValueError(f"Got {len(candidates)} candidates, but references for {len(references)} images.")
    if any(isinstance(captions, str) for captions in references):
        raise TypeError("The references of each image must be a list of captions, not one string.")
    return list(map(tokenize, candidates)), [list(map(tokenize, captions)) for captions in references]


def _prepare_ngrams(
    candidates: list[list[str]], references: list[list[list[str]]]
) -> tuple[list[list[str]], CiderD]:
    return list(map(_words, candidates)), CiderD([list(map(_words, captions)) for captions in references])


def _words(tokens: list[str]) -> list[str]:
    """Splits tokens like "2 1/2", which coco-caption takes as one word in ROUGE-L, but two in the others."""
    text = " ".join(tokens)
    return text.split() if "\N{NO-BREAK SPACE}" in text else tokens
