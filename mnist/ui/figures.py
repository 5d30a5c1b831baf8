"""The report's tables and figures, as sections of `report.html`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib import colormaps
from PIL import Image

from common.runs.report import Gallery, Plot, Section, Table, panel
from mnist.data import framing
from mnist.data.sources import Digits
from mnist.scoring import metrics
from mnist.scoring.evaluation import Evaluation

MISTAKES_SHOWN = 36
COUNTS = ("misclassifications", "false_negatives", "false_positives")


def of_evaluation(found: Evaluation) -> list[Section]:
    probabilities = metrics.probabilities(found.scores, found.description.temperature)
    labels, classes = found.comparable()
    mistakes = _worst_mistakes(found.split, Digits(found.digits.pictures, labels), probabilities, classes)
    return [*_error_tables(found.split, found.tables(), found.one_against_rest), mistakes]


def _error_tables(split: str, tables: Mapping[str, Any], one_against_rest: bool) -> list[Section]:
    labels = tables["labels"]
    rule = "its own score is positive" if one_against_rest else "its digit has the highest score"
    return [
        Table(
            f"Errors of each digit's classifier ({split})",
            ["digit", *labels],
            [[name.replace("_", " "), *tables[name]] for name in COUNTS],
            f"A classifier says yes when {rule}.",
        ),
        Table(
            f"Confusion matrix ({split})",
            ["truth", *labels],
            [[label, *row] for label, row in zip(labels, tables["confusion"], strict=True)],
            "Each row counts the pictures of one true label, by the label that the model gave them.",
        ),
    ]


def _worst_mistakes(
    split: str, digits: Digits, probabilities: Float[np.ndarray, "count classes"], classes: metrics.Classes
) -> Gallery:
    read, confidence = np.take(classes, probabilities.argmax(1)), probabilities.max(1)
    wrong = np.flatnonzero(read != digits.labels)
    items = [
        (
            Image.fromarray(_shown(digits.pictures[row])),
            [
                f"True {digits.labels[row]}, read as {read[row]}",
                f"{confidence[row]:.1%} sure",
                f"picture {row}",
            ],
        )
        for row in wrong[np.argsort(-confidence[wrong])][:MISTAKES_SHOWN]
    ]
    return Gallery(
        f"Worst mistakes ({split})", items, f"{len(wrong):,} in all, the most confident first.", 100
    )


def _shown(picture: np.ndarray) -> np.ndarray:
    """Enlarged, and with MNIST's light ink made dark."""
    factor = max(112 // len(picture), 1)
    return (255 - picture if framing.is_framed(picture) else picture).repeat(factor, 0).repeat(factor, 1)


def path(selection: Mapping[str, Any]) -> list[Section]:
    name, chosen = selection["name"], selection["chosen"]
    values, accuracies = zip(
        *sorted(zip(selection["values"], selection["accuracies"], strict=True)), strict=True
    )
    axes = panel(xlabel=name, ylabel="validation accuracy")
    # This scale is logarithmic, yet has a place for lambda = 0.
    axes.set_xscale("symlog", linthresh=min((value for value in values if value > 0), default=1))
    axes.locator_params(axis="x", numticks=5)
    axes.plot(values, accuracies, ".-")
    axes.axvline(chosen, color="C1", linestyle=":", label=f"chosen: {chosen:g}")
    axes.legend(frameon=False)
    rows = [["validation accuracy", *(f"{accuracy:.2%}" for accuracy in accuracies)]]
    note = "Fitted without the validation pictures. The final model is refitted with them."
    if "objective" in selection:
        outcome = "converged" if selection["converged"] else "did NOT converge"
        note += f" It {outcome}, with the objective at {selection['objective']:,.1f}."
    return [
        Plot(f"Accuracy against {name}", [("", axes)], note),
        Table(f"Accuracy at each {name}", [name, *(f"{value:g}" for value in values)], rows),
    ]


def layer_search(search: Mapping[str, Any]) -> Table:
    rows = [
        ["-".join(map(str, hidden)), *accuracies, "chosen" if hidden == search["chosen"] else ""]
        for hidden, accuracies in zip(search["candidates"], search["accuracies"], strict=True)
    ]
    header = ["hidden layers", *(f"{size:,} pictures" for size in search["subsets"]), "outcome"]
    return Table("Cross-validation of the layers", header, rows, "Mean held-out accuracy over the folds.")


def linear_weights(
    weights: Float[np.ndarray, "height width classes"], classes: Sequence[int | str]
) -> Gallery:
    limit = np.quantile(np.abs(weights), 0.97) or 1  # pixels that few pictures touch get huge weights
    colours = colormaps["RdBu_r"](0.5 + weights / (2 * limit), bytes=True).repeat(4, 0).repeat(4, 1)
    items = [(colours[:, :, column], [f"for {label}"]) for column, label in enumerate(classes)]
    note = f"Ink on red speaks for the label, and on blue against; full colour is {limit:.2g}."
    return Gallery("Weights", items, note, 100)


def comparison(accuracies: Mapping[str, Mapping[int, float]], split: str) -> list[Section]:
    """`accuracies` has each method's accuracy at each size of the training set."""
    sizes = list(next(iter(accuracies.values())))
    axes = panel((3.5, 4), xlabel="training pictures", ylabel=f"{split} error (%)", xscale="log")
    for name, by_size in accuracies.items():
        axes.plot(sizes, [100 * (1 - accuracy) for accuracy in by_size.values()], "o-", label=name)
    axes.set_yscale("symlog", linthresh=0.1, subs=(2, 5))  # logarithmic, with a place for no errors at all
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("{x:g}")
    axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
    axes.grid(axis="y", which="both", alpha=0.3)
    axes.legend(loc="upper center", bbox_to_anchor=(0.4, -0.2), ncols=2, frameon=False)
    header = ["method", *(f"trained on {size:,}" for size in sizes)]
    rows = [[name, *by_size.values()] for name, by_size in accuracies.items()]
    return [
        Table(f"Accuracy ({split})", header, rows),
        Plot("Error against the training set's size", [("", axes)]),
    ]
