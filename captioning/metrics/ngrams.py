"""An index of the references' n-grams, in which BLEU and CIDEr look up whole batches of candidates."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

MAX_ORDER = 4
_WORD_BITS = 32  # an n-gram's key packs the id of its first n - 1 words above the id of its last

Tokens = Sequence[Hashable]


class Counts(NamedTuple):
    """How often each sentence holds each of its n-grams of one order, sorted by n-gram, then sentence."""

    ngram: Int[np.ndarray, " entry"]
    sentence: Int[np.ndarray, " entry"]
    count: Int[np.ndarray, " entry"]


class Matches(NamedTuple):
    """Every place where an entry of the candidates' `Counts` occurs in a reference of the same image."""

    entry: Int[np.ndarray, " match"]
    reference: Int[np.ndarray, " match"]
    count: Int[np.ndarray, " match"]  # in the reference


class ReferenceIndex:
    """The n-grams of each image's references. References are numbered consecutively, image by image."""

    def __init__(self, references: Sequence[Sequence[Tokens]]) -> None:
        self.references_per_image = lengths_of(references)
        if not len(references) or not self.references_per_image.all():
            raise ValueError("Scoring needs at least one image, and a reference for every image.")
        self.first_reference = np.cumsum(self.references_per_image) - self.references_per_image
        self.image_of_reference = np.repeat(np.arange(len(references)), self.references_per_image)
        sentences = list(chain.from_iterable(references))
        self.lengths = lengths_of(sentences)
        self._word_ids = _number(chain.from_iterable(sentences))
        words = np.fromiter(map(self._word_ids.__getitem__, chain.from_iterable(sentences)), np.int32)

        # One array per order in each list. An n-gram's id is its place among the sorted keys.
        self._keys, self._entries, self._counts = [], [], []
        ngrams = np.zeros(len(words), np.int64)
        for starts, sentence, last_words in _windows(words, self.lengths):
            keys, ids = np.unique(ngrams[starts] << _WORD_BITS | last_words, return_inverse=True)
            ngrams[starts] = ids
            entries, counts = np.unique(ids * len(sentences) + sentence, return_counts=True)
            self._keys.append(keys)
            self._entries.append(entries)
            self._counts.append(counts.astype(np.min_scalar_type(self.lengths.max())))

    def counts(self) -> Iterator[Counts]:
        """Yields the references' own counts, from single words up."""
        for entries, counts in zip(self._entries, self._counts, strict=True):
            ngram, reference = np.divmod(entries, len(self.lengths))
            yield Counts(ngram, reference, counts)

    def match(
        self, images: Int[np.ndarray, " candidate"], candidates: Sequence[Tokens]
    ) -> Iterator[tuple[Counts, Matches]]:
        """Yields each order's counts and matches. N-grams in no reference get ids past the references'."""
        words = self._encode(list(chain.from_iterable(candidates)))
        ngrams = np.zeros(len(words), np.int64)
        for order, (starts, sentence, last_words) in enumerate(_windows(words, lengths_of(candidates))):
            ngrams[starts] = ids = _look_up(ngrams[starts] << _WORD_BITS | last_words, self._keys[order])
            entries, count = np.unique(ids * len(candidates) + sentence, return_counts=True)
            ngram, candidate = np.divmod(entries, len(candidates))

            # The entries for one n-gram in one image's references lie side by side.
            image = images[candidate]
            lowest = ngram * len(self.lengths) + self.first_reference[image]
            first = self._entries[order].searchsorted(lowest)
            stop = self._entries[order].searchsorted(lowest + self.references_per_image[image])
            entry = np.repeat(np.arange(len(entries)), stop - first)
            found = np.arange(len(entry)) + (stop - np.cumsum(stop - first))[entry]
            reference = self._entries[order][found] % len(self.lengths)
            yield Counts(ngram, candidate, count), Matches(entry, reference, self._counts[order][found])

    def _encode(self, words: Tokens) -> Int[np.ndarray, " word"]:
        known = self._word_ids
        ids = {word: known.get(word, len(known) + place) for word, place in _number(words).items()}
        return np.fromiter(map(ids.__getitem__, words), np.int32)


def lengths_of(sequences: Sequence[Sequence]) -> Int[np.ndarray, " sequence"]:
    return np.fromiter(map(len, sequences), np.int64)


def _number(words: Iterable[Hashable]) -> dict[Hashable, int]:
    return {word: place for place, word in enumerate(dict.fromkeys(words))}


def _windows(
    words: Int[np.ndarray, " word"], lengths: Int[np.ndarray, " sentence"]
) -> Iterator[tuple[Int[np.ndarray, " ngram"], Int[np.ndarray, " ngram"], Int[np.ndarray, " ngram"]]]:
    """Yields, for each order, where its n-grams start in `words`, their sentences and their last words."""
    ends = np.cumsum(lengths)
    starts = np.arange(len(words))
    sentence = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    for offset in range(MAX_ORDER):
        fits = starts + offset < ends[sentence]
        starts, sentence = starts[fits], sentence[fits]
        yield starts, sentence, words[starts + offset]


def _look_up(keys: Int[np.ndarray, " key"], table: Int[np.ndarray, " known"]) -> Int[np.ndarray, " key"]:
    """Each key's place in the sorted table. Keys that it lacks get distinct places past its end."""
    distinct, inverse = np.unique(keys, return_inverse=True)
    places = table.searchsorted(distinct)
    known = places < len(table)
    known[known] = table[places[known]] == distinct[known]
    return np.where(known, places, len(table) + np.arange(len(distinct)))[inverse]
