"""A pretrained model's own tokenizer, which can spell anything, with its capitals and punctuation."""

import re
from collections.abc import Sequence
from pathlib import Path

import tokenizers

from captioning.text.tokenizer import SpecialIds, Tokenizer
from common.errors import UserError

_SPACE_BEFORE_MARK = re.compile(r" (?=[.,;:!?]+(?: |$)|'s\b|n't\b)")
_ENDED = re.compile(r"[.!?…。\uff01\uff1f][\"'”)]*$")


class Subwords(Tokenizer):
    """Captions continue `prompt`, and stop at the token `end`. With `sentences`, they are tidied first."""

    def __init__(self, file: Path, prompt: str, end: str, sentences: bool = False) -> None:
        try:
            self._pieces = tokenizers.Tokenizer.from_file(str(file)).compile()
        except Exception as error:  # the library has no class of its own for them
            raise UserError(f"Could not read {file} ({error}): fetch it again.") from error
        self._sentences = sentences
        ids = self._pieces.get_vocab()
        if end not in ids:
            raise UserError(f"{file} has no token {end}: use the tokenizer that came with the weights.")
        self.prompt = tuple(self._pieces.encode(prompt, add_special_tokens=False).ids)
        lower_case = list(range(len(self)))
        for piece, index in ids.items():
            word = piece.removeprefix("Ġ")  # which stands for a space
            if word.isascii():
                lower_case[index] = ids.get(piece.removesuffix(word) + word.lower(), index)
        banned = tuple(i for i, token in self._pieces.added_tokens.items() if token.special and i != ids[end])
        self.special = SpecialIds(self.prompt[-1], ids[end], banned, tuple(lower_case))

    def __len__(self) -> int:
        return self._pieces.get_vocab_size()

    def encode(self, caption: str) -> list[int]:
        text = " ".join(caption.split())
        text = as_sentence(text) if self._sentences else text
        # A caption that spells a control token is text like any other.
        return list(self._pieces.encode(f" {text}", add_special_tokens=False, encode_special_tokens=True).ids)

    def decode(self, ids: Sequence[int]) -> str:
        # A caption that was cut off may end inside a character.
        return " ".join(self._pieces.decode(list(ids)).split()).rstrip("\ufffd")


def as_sentence(text: str) -> str:
    """With a capital and a full stop. A first word with its own capitals, such as "iPhone", keeps them."""
    text = _SPACE_BEFORE_MARK.sub("", text)
    if text.partition(" ")[0].islower():
        text = text[0].upper() + text[1:]
    return text if _ENDED.search(text) else text.rstrip(",;:") + "."
