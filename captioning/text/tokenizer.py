"""What decoding, the losses and scoring know of a tokenizer."""

import re
from abc import ABC, abstractmethod
from bisect import bisect
from collections.abc import Sequence
from typing import NamedTuple

from captioning.metrics.tokenizer import tokenize

_BRACKET = re.compile(r"-[lr][rsc]b-")  # the scorer's spelling of brackets


class SpecialIds(NamedTuple):
    start: int  # a decoder reads this to predict a caption's first token
    end: int
    banned: tuple[int, ...] = ()  # never written
    lower_case: tuple[int, ...] = ()  # by id, the id of the same token in lower case; empty if all are so


class Tokenizer(ABC):
    """Ids here are those of a caption's own text, with no start or end."""

    special: SpecialIds
    prompt: tuple[int, ...] = ()  # what a pretrained language model reads first; it ends with the start token

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def encode(self, caption: str) -> list[int]: ...

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str: ...

    def scored_words(self, ids: Sequence[int]) -> list[str]:
        return split_words(self.decode(ids))

    def word_starts(self, ids: Sequence[int]) -> list[tuple[str, int]]:
        """Each word as it is shown, with the position of its first token."""
        counts = [len(self.decode(ids[: last + 1]).split()) for last in range(len(ids))]
        return [(word, bisect(counts, index)) for index, word in enumerate(self.decode(ids).split())]


def split_words(caption: str) -> list[str]:
    """The scorer's tokens: lower case, and no punctuation."""
    return [word for word in tokenize(caption) if word[0] != "-" or not _BRACKET.fullmatch(word)]
