"""A tokenizer of whole words, learned from the training captions. Its words are the scorer's."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from captioning.metrics.tokenizer import UNSPACED
from captioning.text.tokenizer import SpecialIds, Tokenizer, split_words
from common.system.progress import log, some_of

PAD, START, UNKNOWN, END = range(4)
FIRST_WORD = 4
MOST_UNKNOWN_SHARE = 0.1

_NO_SPACE = re.compile(rf" (?=(?:'s|'re|'ve|'ll|'d|'m|n't)(?: |$))|(?<={UNSPACED}) (?={UNSPACED})")


class Vocabulary(Tokenizer):
    special = SpecialIds(START, END, banned=(PAD, START, UNKNOWN))

    def __init__(self, words: Iterable[str]) -> None:
        self.words = list(dict.fromkeys(words))
        self._ids = {word: index for index, word in enumerate(self.words, FIRST_WORD)}

    def __len__(self) -> int:
        return FIRST_WORD + len(self.words)

    def encode(self, caption: str) -> list[int]:
        return [self._ids.get(word, UNKNOWN) for word in split_words(caption)]

    def decode(self, ids: Sequence[int]) -> str:
        return _NO_SPACE.sub("", " ".join(self.scored_words(ids)))

    def scored_words(self, ids: Sequence[int]) -> list[str]:
        return [self.words[index - FIRST_WORD] for index in ids if index >= FIRST_WORD]

    def word_starts(self, ids: Sequence[int]) -> list[tuple[str, int]]:
        return [(word, position) for position, word in enumerate(self.scored_words(ids))]


def learn(captions: Sequence[Sequence[str]], min_count: int, known: Sequence[str] = ()) -> Vocabulary:
    """`captions` are by picture. `known` words, from an earlier run, keep their ids."""
    counts = Counter(word for picture in captions for caption in picture for word in split_words(caption))
    vocabulary = Vocabulary([*known, *_frequent_words(counts, min_count)])
    if known:
        added, rare = vocabulary.words[len(known) :], sorted(set(counts) - set(vocabulary.words))
        log.info("New words: %s", some_of(added, 10) or "none")
        if rare:
            log.info("Too rare for config.data.min_count: %s", some_of(rare, 10))
    log.info("Vocabulary: %s words", f"{len(vocabulary.words):,}")
    return vocabulary


def _frequent_words(counts: Counter[str], min_count: int) -> list[str]:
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
