"""Splits captions into words as coco-caption does."""

import re


def tokenize(text: str) -> list[str]:
    return re.findall(r"\w+(?=n't)|n't|'s\b|\w+(?:[-/]\w+)*|[&$%#]", text.lower())
