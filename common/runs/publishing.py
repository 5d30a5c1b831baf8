"""What a finished run leaves: its results, its report, and its model's card."""

import json
import shlex
from collections.abc import Sequence
from typing import Any

from common.config import flatten
from common.data.dataset import Dataset
from common.runs import history, report
from common.runs.folder import RESULTS_FILE, Folder, Results
from common.runs.glossary import Glossary
from common.runs.manifest import CARD_FILE, TERMS_FILE
from common.runs.report import Section, Table
from common.system import devices
from common.system.progress import log

REPORT_FILE = "report.html"
MOST_SKIPPED_SHOWN = 1000
CHOSEN_BY = "The validation split chose the model."
OWN_DATA_TERMS = "The terms of its training data apply. Whoever supplied that data knows them."


def publish(
    run: Folder[Any], data: Dataset, scores: Results, sections: Sequence[Section], terms: Sequence[str]
) -> Results:
    """Returns the scores with the data's own counts. `terms` are those of the data and the weights."""
    results = {split: metrics | dict(data.counts.get(split, {})) for split, metrics in scores.items()}
    if not devices.is_lead():
        return results
    settings = run.settings.without_local_paths()
    command = shlex.join(
        ["python", "-m", f"{settings.task}.train", "--config=RUN/config.json", "--workdir=NEW"]
    )
    glossary = Glossary(settings)
    page = [
        report.scores_table(results, glossary, CHOSEN_BY),
        *report.curves(history.read(run), glossary),
        *sections,
        *about_data(data, glossary),
        Table("Config", ["setting", "value"], [(k, json.dumps(v)) for k, v in flatten(settings.to_dict())]),
    ]
    run.write(REPORT_FILE, report.render(f"{settings.task}: {settings.name}", page, command))
    sizes = ", ".join(f"{len(split):,} {name}" for name, split in data.splits.items())
    run.model.write(CARD_FILE, _card(settings, f", with these pictures: {sizes}", results, terms))
    run.write_json(RESULTS_FILE, results)  # last, since it says that the run is finished
    log.info("Report: %s", run.path / REPORT_FILE)
    return results


def about_data(data: Dataset, glossary: Glossary) -> list[Table]:
    counts = [
        [glossary.term(name), count, split]
        for split, named in data.counts.items()
        for name, count in named.items()
    ]
    skipped = [[report.without_folders(reason)] for reason in data.skipped[:MOST_SKIPPED_SHOWN]]
    tables = [
        Table("Found in the data", ["what", "count", "split"], counts),
        Table(f"Skipped in the data: {len(data.skipped):,}", ["reason"], skipped),
    ]
    return [table for table in tables if table.rows]


def read_terms(model: Folder[Any]) -> list[str]:
    return model.read_json(TERMS_FILE) if (model.path / TERMS_FILE).exists() else [model.settings.USUAL_TERMS]


def card_from_results(run: Folder[Any]) -> bytes:
    """For a run that is unfinished, or of format version 1."""
    results = run.read_json(RESULTS_FILE) if (run.path / RESULTS_FILE).exists() else {}
    return _card(run.settings.without_local_paths(), "", results, read_terms(run))


def _card(settings: Any, about: str, results: Results, terms: Sequence[str]) -> bytes:
    def code(text: str) -> str:
        return f"`{' '.join(text.replace('`', ' ').split())}`"

    def scores() -> str:
        table = report.scores_table(results, Glossary(settings))
        rows = [table.header, ["---"] * len(table.header), *table.rows]
        return "\n".join([CHOSEN_BY, "", *(f"| {' | '.join(map(report.cell, row))} |" for row in rows)])

    paragraphs = [
        f"# {code(settings.name)}",
        f"A model for optotype's {settings.task} task. `config.json` has all its settings.",
        f"```sh\npython -m {settings.task}.predict --workdir=THIS_FOLDER PICTURE\n```",
        "## Data",
        f"{code(settings.data.source)}{about}.",
        "## Scores",
        scores() if results else "None, since its training had not finished.",
        "## Terms",
        *terms,
    ]
    return ("\n\n".join(paragraphs) + "\n").encode(errors="replace")
