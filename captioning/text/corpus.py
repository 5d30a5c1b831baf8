"""The training captions as token ids, and everything else that is learned from their words."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int, UInt64

from captioning.text.vocabulary import PAD, Vocabulary, frequent_words, split_words
from common.system.progress import log, some_of

Words = Sequence[str]


@dataclass(frozen=True)
class Corpus:
    references: Sequence[Sequence[Words]]  # by picture
    vocabulary: Vocabulary
    tokens: Int[np.ndarray, "captions steps"]
    pictures: Int[np.ndarray, " captions"]

    @property
    def lengths(self) -> Int[np.ndarray, " captions"]:
        return (self.tokens != PAD).sum(axis=1)

    def log_frequencies(self) -> Float[np.ndarray, " vocabulary"]:
        counts = np.bincount(self.tokens[self.tokens != PAD], minlength=len(self.vocabulary)) + 1
        return np.log(counts / counts.sum()).astype(np.float32)

    def caption_hashes(self) -> UInt64[np.ndarray, " captions"]:
        return hash_captions(words for captions in self.references for words in captions)


def build(captions: Sequence[Sequence[str]], min_count: int, max_words: int, known: Words = ()) -> Corpus:
    """`known` words, from an earlier run, keep their ids."""
    shared: dict[str, str] = {}  # one object for each word: COCO has six million tokens
    references = [
        [tuple(shared.setdefault(word, word) for word in split_words(caption)) for caption in picture]
        for picture in captions
    ]
    sentences = [words for picture in references for words in picture]
    counts = Counter(word for words in sentences for word in words)
    vocabulary = Vocabulary([*known, *frequent_words(counts, min_count)])
    if known:
        added, rare = vocabulary.words[len(known) :], sorted(set(counts) - set(vocabulary.words))
        log.info("New words: %s", some_of(added, 10) or "none")
        if rare:
            log.info("Too rare for config.data.min_count: %s", some_of(rare, 10))
    tokens = np.full((len(sentences), max_words + 1), PAD, np.int32)
    for row, words in zip(tokens, sentences, strict=True):
        ids = vocabulary.encode(words, max_words)
        row[: len(ids)] = ids
    pictures = np.repeat(np.arange(len(references)), [len(picture) for picture in references])
    return Corpus(references, vocabulary, tokens, pictures)


def hash_captions(captions: Iterable[Words]) -> UInt64[np.ndarray, " captions"]:
    digests = (hashlib.blake2b(" ".join(words).encode(), digest_size=8).digest() for words in captions)
    return np.frombuffer(b"".join(digests), "<u8")
