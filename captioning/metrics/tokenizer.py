"""Splits a caption into words as coco-caption does: Treebank tokens in lower case, less the punctuation."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

from captioning.metrics import treebank

# coco-caption also lists the names of brackets, but in capitals, so "-lrb-" and the like stay in.
_DROPPED = frozenset(["", "''", "'", "``", "`", ".", "?", "!", ",", ":", "-", "--", "...", ";"])
_LONGEST_TOKEN = 256  # how far a rule may look, which keeps the time linear in the length of any text

UNSPACED = (  # Chinese characters and kana
    r"[\u3005-\u3007\u3041-\u3096\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff\u3400-\u4dbf\u4e00-\u9fff"
    r"\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af]"
)
_UNSPACED_CHARACTER = re.compile(UNSPACED)
_RULE_MAY_SPAN_A_SPACE = re.compile(r"[\d)]\s\d|\.\s+\S|<")
_PLAIN_WORD = re.compile(r"(?!(?i:cannot|gonna|wanna|gotta|lemme|gimme))[A-Za-z]+(?=\s)|\s+")


def tokenize(text: str) -> list[str]:
    """Returns coco-caption's tokens, except that Chinese and Japanese are split into characters."""
    if not text.isascii():
        text = _UNSPACED_CHARACTER.sub(r" \g<0> ", unicodedata.normalize("NFC", text))
    if _RULE_MAY_SPAN_A_SPACE.search(text):
        return list(_scan(text.replace("\n", " ")))
    return list(chain.from_iterable(map(_scan_word, text.split())))


@lru_cache(maxsize=2**16)
def _scan_word(word: str) -> tuple[str, ...]:
    return tuple(_scan(word))


def _scan(text: str) -> Iterator[str]:
    place, end = 0, len(text)
    text += "\n\n"  # some rules need to see two characters past their token
    while place < end:
        token, place = _next_token(text, place)
        if token not in _DROPPED:
            yield token.lower().replace(" ", "\N{NO-BREAK SPACE}")


def _next_token(text: str, place: int) -> tuple[str, int]:
    """Returns the token at `place` and where it ends. Spaces, and characters that no rule knows, give ""."""
    if plain := _PLAIN_WORD.match(text, place):
        return plain[0].strip(), plain.end()
    matches = (
        (match, rule)
        for rule in treebank.rules()
        if (match := rule.pattern.match(text, place, place + _LONGEST_TOKEN))
    )
    if (longest := max(matches, key=lambda found: found[0].end(), default=None)) is None:
        return "", place + 1
    match, rule = longest
    return rule.spell(match[1]).replace("\N{SOFT HYPHEN}", ""), match.end(1)
