"""A sweep's results side by side: `comparison.json` and `comparison.html`."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.stats
from jaxtyping import Float

from common.data import images
from common.errors import UserError
from common.runs import history, report
from common.runs.folder import Folder
from common.runs.uncertainty import bootstrap_interval
from common.system import cache
from common.system.progress import log
from common.task import Task

PICTURES_SHOWN = 10

Scores = Float[np.ndarray, "seeds examples"]


def publish(task: Task[Any], folders: Mapping[str, Sequence[Path]], workdir: Path) -> dict[str, Any]:
    """Compares each variant's finished runs with those of the first."""
    runs = {name: [task.open(folder) for folder in group] for name, group in folders.items() if group}
    baseline, paired = next(iter(runs)), task.name == "captioning"
    if len({run.manifest["fingerprints"]["data"] for group in runs.values() for run in group}) > 1:
        raise UserError(
            f"The runs in {workdir} had different data, so they do not compare. Use a new --workdir."
        )
    split = "test" if "test" in runs[baseline][0].read_json("results.json") else "validation"
    metrics, summary, scores = task.scores, {}, {}
    for name, group in runs.items():
        results = [run.read_json("results.json")[split] for run in group]
        row: dict[str, Any] = {metric: float(np.mean([r[metric] for r in results])) for metric in metrics}
        row["by_seed"] = [round(result[metrics[-1]], 4) for result in results]
        if paired:
            scores[name] = np.array([[c["cider"] for c in _captions(run, split)] for run in group])
        else:
            scores[name] = np.array([[result[metrics[-1]]] for result in results])
        if name != baseline:
            row["difference"] = float(scores[name].mean() - scores[baseline].mean())
            row |= difference_intervals(scores[name], scores[baseline])
        rates = [line["examples_per_second"] for run in group for line in _training_log(run)]
        summary[name] = row | {"examples_per_second": round(float(np.median(rates))) if rates else None}

    intervals = ["over_pictures", "over_seeds_too"] if paired else ["over_seeds_too"]
    columns = [*metrics, "by_seed", "difference", *intervals, "examples_per_second"]
    note = (
        f"Means over seeds on the {split} split. The difference is in {metrics[-1]}, from {baseline}, with "
        "95% intervals: a paired bootstrap over pictures (captioning only), and that widened by Welch's "
        "interval over seeds, which needs two seeds or more on each side."
    )
    rows = [[name, *map(row.get, columns)] for name, row in summary.items()]
    sections: list[report.Section] = [report.Table("Scores", ["", *columns], rows, note), *_loss_plot(runs)]
    if paired:
        sections.append(_captions_side_by_side(runs, split))
    cache.write_atomically(workdir / "comparison.json", json.dumps({split: summary}, indent=1).encode())
    cache.write_atomically(workdir / "comparison.html", report.render(workdir.name, sections))
    log.info("Comparison: %s", workdir / "comparison.html")
    return {split: summary}


def difference_intervals(scores: Scores, baseline: Scores) -> dict[str, list[float] | None]:
    """Resampling so few seeds would give far too narrow an interval, so their part is a t interval."""
    differences = scores.mean(axis=0) - baseline.mean(axis=0)
    centre, by_pictures = differences.mean(), np.array(bootstrap_interval(differences))
    with_seeds = None
    if min(len(scores), len(baseline)) > 1:
        welch = scipy.stats.ttest_ind(scores.mean(axis=1), baseline.mean(axis=1), equal_var=False)
        margins = np.hypot(by_pictures - centre, welch.confidence_interval().high - centre)
        with_seeds = (centre + margins * [-1, 1]).round(4).tolist()
    return {
        "over_pictures": by_pictures.round(4).tolist() if len(differences) > 1 else None,
        "over_seeds_too": with_seeds,
    }


def _captions(run: Folder[Any], split: str) -> list[dict[str, Any]]:
    return run.read_json(f"captions/{split}.json")


def _training_log(run: Folder[Any]) -> list[dict[str, Any]]:
    return [row for row in history.read(run) if row["split"] == "train" and "loss" in row]


def _loss_plot(runs: Mapping[str, Sequence[Folder[Any]]]) -> list[report.Plot]:
    logs = {name: rows for name, group in runs.items() if (rows := _training_log(group[0]))}
    panels = []
    for unit in ("seconds", "epoch") if logs else ():
        axes = report.panel(xlabel=unit, ylabel="training loss")
        for name, rows in logs.items():
            axes.plot([row[unit] for row in rows], [row["loss"] for row in rows], label=name)
        axes.legend(frameon=False)
        panels.append(("", axes))
    return [report.Plot("Loss against time", panels, "The first seed of each variant.")] if panels else []


def _captions_side_by_side(runs: Mapping[str, Sequence[Folder[Any]]], split: str) -> report.Gallery:
    from captioning.data import sources

    first = next(iter(runs.values()))[0]
    data = sources.prepare(first.settings.data.source, first.settings.data)
    if data.fingerprint != first.manifest["fingerprints"]["data"]:
        raise UserError(
            f"The data in {first.settings.data.source} has changed since these runs were trained."
        )
    captions = {name: _captions(group[0], split) for name, group in runs.items()}
    items = [
        (
            images.load(data[split][row]["image"], at_least=400).image,
            [
                data[split][row]["captions"][0],
                *(f"{name}: {c[row]['caption']}" for name, c in captions.items()),
            ],
        )
        for row in np.random.default_rng(0).permutation(len(data[split]))[:PICTURES_SHOWN]
    ]
    return report.Gallery("Captions side by side", items, "A reference, then each variant's first seed.", 380)
