"""Metrics in plain words, for people who open a report without the manual."""

import inspect
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from common.config.shared import Settings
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


class Glossary:
    """A task's own terms, from `glossary.toml` beside its settings, and then those that tasks share."""

    def __init__(self, settings: Settings) -> None:
        self._entries: dict[str, list[str]] = {}
        for module in (inspect.getfile(type(settings)), __file__):
            if (file := Path(module).with_name("glossary.toml")).exists():
                self._entries |= tomllib.loads(file.read_text("utf-8"))

    def term(self, key: str) -> Term:
        """A metric that it lacks, such as that of a part of one's own, keeps its key as its name."""
        group, _, member = key.partition(".")
        if group not in self._entries:
            return Term(key, key.replace("_", " "))
        name, kind, meaning = self._entries[group]
        return Term(key, f"{name} {member}".strip(), kind, meaning)

    def headline(self, results: Results) -> Headline:
        split = "test" if "test" in results else list(results)[-1]
        metrics = results[split]
        main = self.term(next(key for key in self._entries if metrics.get(key) is not None))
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
