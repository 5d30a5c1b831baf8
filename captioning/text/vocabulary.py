"""Words and their ids."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Int

from captioning.metrics.tokenizer import UNSPACED, tokenize
from common.system.progress import log

PAD, START, UNKNOWN, END = range(4)
FIRST_WORD = 4
MOST_UNKNOWN_SHARE = 0.1

_BRACKET = re.compile(r"-[lr][rsc]b-")  # the scorer's spelling of brackets
_NO_SPACE = re.compile(rf" (?=(?:'s|'re|'ve|'ll|'d|'m|n't)(?: |$))|(?<={UNSPACED}) (?={UNSPACED})")


def split_words(caption: str) -> list[str]:
    """The model reads and writes the scorer's tokens: lower case, and no punctuation."""
    return [word for word in tokenize(caption) if word[0] != "-" or not _BRACKET.fullmatch(word)]


def join_words(words: Iterable[str]) -> str:
    return _NO_SPACE.sub("", " ".join(words))


def frequent_words(counts: Counter[str], min_count: int) -> list[str]:
    """Words seen `min_count` times, or fewer if a small set would otherwise be too largely unknown."""
    threshold, allowed = min_count, MOST_UNKNOWN_SHARE * counts.total()
    while sum(count for count in counts.values() if count < threshold) > allowed:
        threshold = max(count for count in counts.values() if count < threshold)
    if threshold < min_count:
        log.info(
            "There are few captions, so words seen %d or more times are kept, not %d", threshold, min_count
        )
    return sorted(
        (word for word, count in counts.items() if count >= threshold), key=lambda w: (-counts[w], w)
    )


class Vocabulary:
    def __init__(self, words: Iterable[str]) -> None:
        self.words = list(dict.fromkeys(words))
        self._ids = {word: index for index, word in enumerate(self.words, FIRST_WORD)}

    def __len__(self) -> int:
        return FIRST_WORD + len(self.words)

    def encode(self, words: Sequence[str], max_words: int) -> list[int]:
        """A caption that is cut short gets no end token: the sentence does not end there."""
        ids = [self._ids.get(word, UNKNOWN) for word in words[:max_words]]
        return ids if len(words) > max_words else [*ids, END]

    def decode(self, ids: Int[np.ndarray, " length"]) -> list[str]:
        return [self.words[index - FIRST_WORD] for index in ids.tolist() if index >= FIRST_WORD]
