"""Metrics in plain words, for people who open a report without the manual."""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

from common.runs import uncertainty
from common.runs.folder import Results


@dataclass(frozen=True)
class Term:
    key: str
    name: str
    kind: str = ""
    meaning: str = ""

    def __str__(self) -> str:
        return self.key

    def shown(self, value: Any) -> Any:
        if not (self.kind and isinstance(value, int | float)):
            return value
        return format(value, {"share": ".2%", "score": ".3f", "count": ","}[self.kind])


class Headline(NamedTuple):
    score: str
    basis: str


def term(key: str) -> Term:
    """A metric that the glossary lacks, such as that of a part of one's own, keeps its key as its name."""
    group, _, member = key.partition(".")
    if group not in _entries():
        return Term(key, key.replace("_", " "))
    name, kind, meaning = _entries()[group]
    return Term(key, f"{name} {member}".strip(), kind, meaning)


def headline(results: Results) -> Headline:
    split = "test" if "test" in results else list(results)[-1]
    metrics = results[split]
    main = term(next(key for key in _entries() if metrics.get(key) is not None))
    value, count = metrics[main.key], metrics["images"]
    ends = [metrics.get(f"{main}_low"), metrics.get(f"{main}_high")]
    if main.kind == "share":
        ends = list(uncertainty.share_interval(value, count))
    basis = f"On {count:,} {split} pictures."
    if None not in ends:
        basis += " Over all pictures of their kind, it is about {} to {} (a 95% interval).".format(
            *map(main.shown, ends)
        )
    return Headline(f"{main.name}: {main.shown(value)}", basis)


@cache
def _entries() -> dict[str, list[str]]:
    return tomllib.loads(resources.files("common.runs").joinpath("glossary.toml").read_text())
