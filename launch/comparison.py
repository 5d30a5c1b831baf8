"""A sweep's results side by side: `comparison.json`, `.html`, `.csv` and `.tex`."""

import math
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.stats
from jaxtyping import Float

from common.config import flatten
from common.errors import UserError
from common.runs import history, report
from common.runs.folder import RESULTS_FILE, Folder, as_json
from common.runs.uncertainty import bootstrap_interval
from common.system import cache
from common.system.progress import log
from common.task import Task

from . import tables

Runs = Mapping[str, Sequence[Folder[Any]]]  # by arm, in the order of their seeds


def publish(task: Task[Any], folders: Mapping[str, Sequence[Path]], split: str, workdir: Path) -> Any:
    """Compares each arm's finished runs with those of the first."""
    runs = {name: [task.open(folder) for folder in group] for name, group in folders.items()}
    if len({run.manifest["fingerprints"]["data"] for group in runs.values() for run in group}) > 1:
        raise UserError(
            f"The runs in {workdir} had different data, so they do not compare. Use a new --workdir."
        )
    results = {name: [_numbers(run, split) for run in group] for name, group in runs.items()}
    found = dict.fromkeys(metric for group in results.values() for result in group for metric in result)
    others = [metric for metric in found if metric not in task.scores]
    metrics = [*task.scores, *others]
    summary = {name: _over_seeds(group, metrics) for name, group in results.items()}

    baseline, telling, scores = next(iter(runs)), task.scores[-1], {}
    for name, row in summary.items():
        if row[telling] is not None:
            by_seed = [result[telling] for result in results[name]]
            row["by_seed"] = [round(score, 4) for score in by_seed]
            paired = task.example_scores and [task.example_scores(run, split) for run in runs[name]]
            scores[name] = np.array(paired or [[score] for score in by_seed], float)
            if name != baseline and baseline in scores:
                row["difference"] = float(scores[name].mean() - scores[baseline].mean())
                row |= difference_intervals(scores[name], scores[baseline])
        rates = [line["examples_per_second"] for run in runs[name] for line in _training_log(run)]
        row["examples_per_second"] = round(float(np.median(rates))) if rates else None

    sections = [*_score_tables(task, summary, others, split), *_loss_plot(runs)]
    if task.side_by_side:
        sections.append(task.side_by_side({name: group[0] for name, group in runs.items()}, split))
    for suffix, content in {
        "json": as_json({split: summary}),
        "html": report.render(workdir.name, sections),
        "csv": tables.as_csv(summary, metrics, split),
        "tex": tables.as_latex(summary, [task.scores, others], split),
    }.items():
        cache.write_atomically(workdir / f"comparison.{suffix}", content)
    log.info("Comparison on the %s split: %s", split, workdir / "comparison.html")
    return {split: summary}


def difference_intervals(
    scores: Float[np.ndarray, "seeds examples"], baseline: Float[np.ndarray, "its_seeds examples"]
) -> dict[str, list[float] | None]:
    """Resampling so few seeds would give far too narrow an interval, so their part is Welch's interval."""
    differences = scores.mean(axis=0) - baseline.mean(axis=0)
    centre, by_pictures = differences.mean(), np.array(bootstrap_interval(differences))
    with_seeds, sides = None, (scores.mean(axis=1), baseline.mean(axis=1))
    # Seeds that change nothing, as with a solver, say nothing about the noise either.
    if min(map(len, sides)) > 1 and any(map(np.ptp, sides)):
        variances = np.array([side.var(ddof=1) / len(side) for side in sides])
        freedom = variances.sum() ** 2 / (variances**2 / [len(side) - 1 for side in sides]).sum()
        margins = np.hypot(by_pictures - centre, scipy.stats.t.ppf(0.975, freedom) * variances.sum() ** 0.5)
        with_seeds = (centre + margins * [-1, 1]).round(4).tolist()
    return {
        "over_pictures": by_pictures.round(4).tolist() if len(differences) > 1 else None,
        "over_seeds_too": with_seeds,
    }


def _numbers(run: Folder[Any], split: str) -> dict[str, float]:
    results = run.read_json(RESULTS_FILE)
    if split not in results:
        raise UserError(f"The runs' data has no {split} split. Leave out --split.")
    return {
        name: value
        for name, value in flatten(results[split])
        if type(value) in (int, float) and math.isfinite(value)
    }


def _over_seeds(results: Sequence[Mapping[str, float]], metrics: Sequence[str]) -> dict[str, Any]:
    """A metric that one seed lacks has no mean."""
    means, deviations = dict.fromkeys(metrics), dict.fromkeys(metrics)
    for metric in metrics:
        if all(metric in result for result in results):
            values = [float(result[metric]) for result in results]
            means[metric] = statistics.mean(values)
            deviations[metric] = statistics.stdev(values) if len(values) > 1 else None
    return means | {"deviation": deviations, "seeds": len(results)}


def _score_tables(
    task: Task[Any], summary: tables.Summary, others: Sequence[str], split: str
) -> list[report.Section]:
    intervals = ["over_pictures", "over_seeds_too"] if task.example_scores else ["over_seeds_too"]
    extras = ["by_seed", "difference", *intervals, "examples_per_second"]
    note = (
        f"Mean ± standard deviation over the seeds, on the {split} split. The difference is in "
        f"{task.scores[-1]}, from {next(iter(summary))}, with 95% intervals. "
        + ("over_pictures is a paired bootstrap. " if task.example_scores else "")
        + "over_seeds_too includes Welch's interval over the seeds, and needs two or more on each side."
    )
    rows = [
        [name, *(tables.spread(row, metric) for metric in task.scores), *map(row.get, extras)]
        for name, row in summary.items()
    ]
    rest = [[metric, *(tables.spread(row, metric) for row in summary.values())] for metric in others]
    return [
        report.Table("Scores", ["", *task.scores, *extras], rows, note),
        report.Table("Other metrics", ["", *summary], rest),
    ]


def _training_log(run: Folder[Any]) -> list[dict[str, Any]]:
    return [row for row in history.read(run) if row["split"] == "train" and "loss" in row]


def _loss_plot(runs: Runs) -> list[report.Plot]:
    logs = {name: rows for name, group in runs.items() if (rows := _training_log(group[0]))}
    panels = []
    for unit in ("seconds", "epoch") if logs else ():
        axes = report.panel((5.5, 3 + len(logs) / 5), xlabel=unit, ylabel="training loss")
        for rows in logs.values():
            axes.plot([row[unit] for row in rows], [row["loss"] for row in rows])
        legend = axes.figure.legend(axes.lines, list(logs), loc="outside lower left", frameon=False)
        for name in legend.get_texts():
            name.set_parse_math(False)
        panels.append(("", axes))
    return [report.Plot("Loss against time", panels, "The first seed of each variant.")] if panels else []
