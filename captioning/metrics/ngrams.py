"""An index of the references' n-grams, in which BLEU and CIDEr look up whole batches of candidates."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from jaxtyping import Int

MAX_ORDER = 4
_WORD_BITS = 32  # an n-gram's key packs the id of its first n - 1 words above the id of its last

Tokens = Sequence[Hashable]


@dataclass(frozen=True)
class Counts:
    """How often each sentence holds each of its n-grams of one order."""

    ngram: Int[np.ndarray, " entry"]
    sentence: Int[np.ndarray, " entry"]
    count: Int[np.ndarray, " entry"]


@dataclass(frozen=True)
class Matches:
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

        # An entry is one number that sorts by image, then n-gram, then the reference's slot in its image.
        # That keeps an image's entries together in memory, which makes look-ups several times faster.
        self._slots = int(self.references_per_image.max())
        slot = np.arange(len(sentences)) - self.first_reference[self.image_of_reference]

        # One array per order in each list. An n-gram's id is its place among the sorted keys.
        self._keys, self._entries, self._counts = [], [], []
        ngrams = np.zeros(len(words), np.int64)
        for starts, sentence, last_words in _windows(words, self.lengths):
            keys, ids = np.unique(ngrams[starts] << _WORD_BITS | last_words, return_inverse=True)
            ngrams[starts] = ids
            entries = self._first_entry(self.image_of_reference[sentence], ids, len(keys)) + slot[sentence]
            entries, counts = np.unique(entries, return_counts=True)
            self._keys.append(keys)
            self._entries.append(entries)
            self._counts.append(counts.astype(np.min_scalar_type(self.lengths.max())))

    def counts(self) -> Iterator[Counts]:
        """Yields the references' own counts for each order, sorted by image, then n-gram."""
        for keys, entries, counts in zip(self._keys, self._entries, self._counts, strict=True):
            image, ngram = np.divmod(entries // self._slots, len(keys) + 1)
            yield Counts(ngram, self.first_reference[image] + entries % self._slots, counts)

    def match(
        self, images: Int[np.ndarray, " candidate"], candidates: Sequence[Tokens]
    ) -> Iterator[tuple[Counts, Matches]]:
        """Yields each order's counts and matches. N-grams in no reference get ids past the references'."""
        words = self._encode(list(chain.from_iterable(candidates)))
        ngrams = np.zeros(len(words), np.int64)
        for order, (starts, sentence, last_words) in enumerate(_windows(words, lengths_of(candidates))):
            keys, entries = self._keys[order], self._entries[order]
            ngrams[starts] = ids = _look_up(ngrams[starts] << _WORD_BITS | last_words, keys)
            stride = len(keys) + len(ids)
            pairs, count = np.unique(sentence * np.int64(stride) + ids, return_counts=True)
            candidate, ngram = np.divmod(pairs, stride)

            lowest = self._first_entry(images[candidate], ngram, len(keys))
            first, stop = entries.searchsorted(lowest), entries.searchsorted(lowest + self._slots)
            entry = np.repeat(np.arange(len(pairs)), stop - first)
            found = np.arange(len(entry)) + (stop - np.cumsum(stop - first))[entry]
            reference = self.first_reference[images[candidate[entry]]] + entries[found] - lowest[entry]
            yield Counts(ngram, candidate, count), Matches(entry, reference, self._counts[order][found])

    def _first_entry(
        self, image: Int[np.ndarray, " entry"], ngram: Int[np.ndarray, " entry"], known_ngrams: int
    ) -> Int[np.ndarray, " entry"]:
        """The entry that slot 0 would have. Unknown n-grams share one id, which no entry uses."""
        return (image * (known_ngrams + 1) + np.minimum(ngram, known_ngrams)) * self._slots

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
