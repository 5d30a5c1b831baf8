"""CIDEr-D (Vedantam et al. 2015), as coco-caption computes it."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from captioning.metrics.ngrams import MAX_ORDER, ReferenceIndex, Tokens, lengths_of

LENGTH_SIGMA = 6.0
SCALE = 10.0


class CiderD:
    """Scores candidates against fixed references, which also supply the document frequencies.

    `references[image]` holds that image's tokenised captions. Tokens are words, ids or any other hashables.
    If all images have the same n-grams, as one image does, their weights are zero, and so is every score.
    """

    def __init__(self, references: Sequence[Sequence[Tokens]]) -> None:
        self.index = index = ReferenceIndex(references)
        self._weights, self._norms = [], []
        for counts in index.counts():
            ngram, reference = counts.ngram, counts.sentence
            new_pair = np.diff(ngram * len(references) + index.image_of_reference[reference], prepend=-1) != 0
            # The added last entry serves all unseen n-grams, which count as seen in one image.
            document_frequency = np.append(np.bincount(ngram[new_pair]), 1)
            weights = np.log(len(references) / document_frequency)
            self._weights.append(weights)
            self._norms.append(_norms(counts.count * weights[ngram], reference, len(index.lengths)))

    @property
    def is_defined(self) -> bool:
        return any(weights[:-1].any() for weights in self._weights)

    def scores(
        self, images: Sequence[int] | Int[np.ndarray, " candidate"], candidates: Sequence[Tokens]
    ) -> Float[np.ndarray, " candidate"]:
        """Scores `candidates[i]` against the references of `images[i]`. An image may appear many times."""
        images = np.asarray(images, np.int64)
        if images.shape != (len(candidates),):
            raise ValueError(f"Got {len(candidates)} candidates for images of shape {images.shape}.")
        if (images < 0).any():
            raise IndexError("Images are numbered from 0.")
        lengths = lengths_of(candidates)
        total = np.zeros(len(candidates))
        for order, (counts, matches) in enumerate(self.index.match(images, candidates)):
            weights = self._weights[order].take(counts.ngram, mode="clip")
            norms = _norms(counts.count * weights, counts.sentence, len(candidates))
            candidate = counts.sentence[matches.entry]
            clipped = np.minimum(counts.count[matches.entry], matches.count)
            products = clipped * matches.count * weights[matches.entry] ** 2
            cosines = products / (norms[candidate] * self._norms[order][matches.reference])
            length_gap = lengths[candidate] - self.index.lengths[matches.reference]
            penalty = np.exp(-(length_gap**2) / (2 * LENGTH_SIGMA**2))
            total += np.bincount(candidate, cosines * penalty, len(candidates))
        return SCALE * total / (MAX_ORDER * self.index.references_per_image[images])


def _norms(
    values: Float[np.ndarray, " entry"], sentence: Int[np.ndarray, " entry"], sentences: int
) -> Float[np.ndarray, " sentence"]:
    """The length of each sentence's vector; 1 for a zero vector, so that its cosines come out as 0."""
    norms = np.sqrt(np.bincount(sentence, values**2, sentences))
    return np.where(norms > 0, norms, 1.0)
