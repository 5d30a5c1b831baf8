"""The training captions as token ids, and everything else that is learned from their words."""

import hashlib
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from jaxtyping import Bool, Float, Int, UInt64

from captioning.text.tokenizer import Tokenizer, split_words
from common.system.progress import log

Words = Sequence[str]
USUAL_MAX_WORDS = 20  # the report's
USUAL_MAX_SUBWORDS = 24
HIGHEST_AUTOMATIC_MAX_WORDS = 255
PHRASE_WORDS, MOST_TOKENS_PER_WORD = 3, 8


@dataclass(frozen=True)
class Corpus:
    references: Sequence[Sequence[Words]]  # by picture
    tokenizer: Tokenizer
    max_words: int  # in the tokenizer's tokens
    cut: int  # how many captions were longer
    ids: Int[np.ndarray, " tokens"]  # the captions one after another, each with its end
    starts: Int[np.ndarray, " captions"]
    lengths: Int[np.ndarray, " captions"]
    pictures: Int[np.ndarray, " captions"]

    def padded(
        self, captions: Int[np.ndarray, "*batch"], steps: int
    ) -> tuple[Int[np.ndarray, "*batch steps"], Bool[np.ndarray, "*batch steps"]]:
        """The tokens, and a mask of those that are not padding."""
        mask = np.arange(steps) < self.lengths[captions, None]
        return self.ids.take(self.starts[captions, None] + np.arange(steps), mode="clip") * mask, mask

    def log_frequencies(self) -> Float[np.ndarray, " vocabulary"]:
        counts = np.bincount(self.ids, minlength=len(self.tokenizer)) + 1
        return np.log(counts / counts.sum()).astype(np.float32)

    def no_repeat_ngram(self, wanted: int) -> int:
        """Raised where words take several tokens: in Russian, three may be letters, which have to recur."""
        words = sum(map(len, chain.from_iterable(self.references)))
        per_word = min(round(int((self.lengths - 1).sum()) / max(words, 1)), MOST_TOKENS_PER_WORD)
        return max(wanted, PHRASE_WORDS * per_word) if wanted and per_word > 1 else wanted

    def caption_hashes(self) -> UInt64[np.ndarray, " captions"]:
        return hash_captions(words for captions in self.references for words in captions)


def build(
    captions: Sequence[Sequence[str]], tokenizer: Tokenizer, max_words: int, at_least: int = USUAL_MAX_WORDS
) -> Corpus:
    """`captions` are by picture. With no `max_words`, the limit follows them upwards from `at_least`."""
    # One object for each word: COCO has six million tokens.
    references = [[tuple(map(sys.intern, split_words(text))) for text in picture] for picture in captions]
    encoded = [tokenizer.encode(text) for picture in captions for text in picture]
    longest = max(map(len, encoded))
    max_words = max_words or max(min(longest, HIGHEST_AUTOMATIC_MAX_WORDS), at_least)
    if cut := sum(len(ids) > max_words for ids in encoded):
        message = "%d of %d training captions are cut at %d words. --config.data.max_words=%d keeps them all."
        log.info(message, cut, len(encoded), max_words, longest)
    for ids in encoded:
        # A caption that is cut short gets no end token: the sentence does not end there.
        ids[max_words:] = [] if len(ids) > max_words else [tokenizer.special.end]
    lengths = np.array(list(map(len, encoded)))
    pictures = np.repeat(np.arange(len(captions)), list(map(len, captions)))
    joined = np.fromiter(chain.from_iterable(encoded), np.int32)
    return Corpus(
        references, tokenizer, max_words, cut, joined, lengths.cumsum() - lengths, lengths, pictures
    )


def hash_captions(captions: Iterable[Words]) -> UInt64[np.ndarray, " captions"]:
    digests = (hashlib.blake2b(" ".join(words).encode(), digest_size=8).digest() for words in captions)
    return np.frombuffer(b"".join(digests), "<u8")
