"""A comparison's means and deviations, for a page, a spreadsheet and a paper."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

from common.serving.rows import csv_cell
from common.system.parallel import chunks

METRICS_IN_A_TABLE = 5
LATEX_TEXT = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
    | {"[": "{[}", "*": "{*}"}  # which would become options of the line break before them
    | {"-": "-{}", "`": "{}`", "'": "{}'"}  # which would join into dashes and quotation marks
)

Summary = Mapping[str, Mapping[str, Any]]  # by arm: each metric's mean, `deviation` and `seeds`


def spread(row: Mapping[str, Any], metric: str, sign: str = " ± ") -> str:
    """One seed has no deviation."""
    numbers = [number for number in (row[metric], row["deviation"][metric]) if number is not None]
    return sign.join(f"{number:.4f}" for number in numbers) or "-"


def as_csv(summary: Summary, metrics: Sequence[str], split: str) -> bytes:
    table = csv.writer(text := io.StringIO(newline=""))
    table.writerow(
        ["variant", "split", "seeds", *(f"{m}_{what}" for m in metrics for what in ("mean", "sd"))]
    )
    for name, row in summary.items():
        numbers = [number for metric in metrics for number in (row[metric], row["deviation"][metric])]
        table.writerow([csv_cell(name), split, row["seeds"], *numbers])
    return text.getvalue().encode()


def as_latex(summary: Summary, groups: Sequence[Sequence[str]], split: str) -> bytes:
    """A `tabular` for each few metrics of each group. They need no package."""
    lines = [f"% Mean and standard deviation over the seeds, on the {split} split."]
    for metrics in (some for group in groups for some in chunks(group, METRICS_IN_A_TABLE)):
        header = ["variant", "seeds", *(metric.translate(LATEX_TEXT) for metric in metrics)]
        rows = [
            [
                " ".join(name.split()).translate(LATEX_TEXT),
                str(row["seeds"]),
                *(spread(row, metric, r" $\pm$ ") for metric in metrics),
            ]
            for name, row in summary.items()
        ]
        first, *body = (" & ".join(cells) + r" \\" for cells in [header, *rows])
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(metrics) + 1)}}}", r"\hline", first, r"\hline"]
        lines += [*body, r"\hline", r"\end{tabular}", ""]
    return "\n".join(lines).encode()
