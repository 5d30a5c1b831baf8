"""ROUGE-L (Lin 2004), as coco-caption computes it."""

from collections.abc import Iterator, Sequence

BETA = 1.2


def rouge_l(candidate: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    """The F-measure of the best precision and the best recall, which may come from different references."""
    # coco-caption reads an empty caption as one empty word.
    candidate, references = candidate or [""], [reference or [""] for reference in references]
    common = list(_longest_common_subsequences(candidate, references))
    precision = max(common) / len(candidate)
    recall = max(length / len(reference) for length, reference in zip(common, references, strict=True))
    return (1 + BETA**2) * precision * recall / (recall + BETA**2 * precision) if precision else 0.0


def _longest_common_subsequences(words: Sequence[str], others: Sequence[Sequence[str]]) -> Iterator[int]:
    """Bit-parallel: one integer holds a row of the usual table, with a zero bit wherever the row steps up."""
    places: dict[str, int] = {}
    for place, word in enumerate(words):
        places[word] = places.get(word, 0) | 1 << place
    ones = (1 << len(words)) - 1
    for other in others:
        row = ones
        for word in other:
            if word in places:
                matched = row & places[word]
                row = (row + matched) | (row - matched)
        yield len(words) - (row & ones).bit_count()
