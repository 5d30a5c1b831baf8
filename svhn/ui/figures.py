"""The tables and figures of an SVHN run's report."""

from collections import Counter
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
from flax import traverse_util

from common.data.dataset import Dataset
from common.nn.compute import Variables
from common.runs import uncertainty
from common.runs.report import Gallery, Plot, Section, Table, panel, without_folders
from svhn.data import boxes
from svhn.data.photos import Photo, Photos
from svhn.models.readers.base import Reader
from svhn.models.readers.crops import ReportReader
from svhn.scoring import metrics
from svhn.scoring.evaluation import Evaluation

SHOWN = 12
_WIDTH = 300  # that a photo is scaled to before its boxes are drawn


def sections(
    data: Dataset,
    splits: Mapping[str, Photos],
    evaluations: Mapping[str, Evaluation],
    reader: Reader,
    variables: Variables,
) -> list[Section]:
    groups = {f"the source's {name}": Photos.whole(split) for name, split in data.splits.items()}
    groups |= {f"used for {name}": splits[name] for name in ("train", "validation")}
    train = splits["train"]
    samples = [train[row] for row in _spread(len(train), SHOWN // 2)]
    weights = traverse_util.flatten_dict(variables["params"], sep="/")
    return [
        *of_readings(evaluations, reader),
        _sizes(groups),
        _lengths(groups),
        _samples(samples),
        _network(weights),
        _histograms(weights),
        *([_first_layer(reader, variables, samples[0])] if isinstance(reader, ReportReader) else []),
    ]


def of_readings(evaluations: Mapping[str, Evaluation], reader: Reader) -> list[Section]:
    name, shown = list(evaluations.items())[-1]
    mistakes = [row for row in np.argsort(-shown.confidences).tolist() if not shown.true_claims[row]]
    return [
        _trust(evaluations),
        _readings(f"Readings ({name})", shown, _spread(len(shown.photos), SHOWN), reader),
        _readings(f"The most confident mistakes ({name})", shown, mistakes[:SHOWN], reader),
    ]


def _spread(count: int, shown: int) -> list[int]:
    return np.unique(np.linspace(0, count - 1, shown).astype(int)).tolist()


def _trust(evaluations: Mapping[str, Evaluation]) -> Plot:
    coverage = panel(xlabel="share of photos answered", ylabel="accuracy")
    honesty = panel(xlabel="confidence", ylabel="accuracy")
    coverage.axhline(0.98, color="grey", linestyle=":", label="98%")
    honesty.plot([0, 1], [0, 1], color="grey", linestyle=":")
    for name, each in evaluations.items():
        answered = each.confidences * ~metrics.flagged(each.numbers)
        coverage.plot(*metrics.coverage_curve(each.correct, answered), label=name)
        counts, claimed, found = uncertainty.reliability(each.true_claims, each.confidences)
        honesty.scatter(claimed, found, s=8 * np.sqrt(counts), alpha=0.7)
    coverage.legend(frameon=False)
    panels = [
        ("Answering only the surest photos raises the accuracy.", coverage),
        ("An honest confidence lies on the line. A larger dot has more photos.", honesty),
    ]
    return Plot("Coverage and calibration", panels, "Confidence is calibrated on the validation split.")


def _readings(title: str, evaluation: Evaluation, rows: list[int], reader: Reader) -> Gallery:
    items = []
    for row in rows:
        photo, reading = evaluation.photos[row], evaluation.readings[row]
        picture = photo.crop() if reader.takes_crops else photo.decode()
        found = np.reshape([each.box for each in evaluation.found[row] if each.box], (-1, 4))
        lines = [
            f"True {evaluation.truths[row]}, read as {reading.number or 'nothing'}",
            f"{evaluation.confidences[row]:.0%} sure",
            without_folders(photo.name),
        ]
        items.append((boxes.drawn(picture, found, _WIDTH), lines))
    return Gallery(title, items, "" if items else "There are none.", 130 if reader.takes_crops else 170)


def _sizes(groups: Mapping[str, Photos]) -> Table:
    rows = []
    for name, photos in groups.items():
        heights, widths, *moments = np.array(photos.column("moments")).T
        mean, square = (np.average(moment, weights=heights * widths) for moment in moments)
        extremes = [int(heights.max()), int(widths.max())]
        rows.append(
            [name, f"{len(photos):,}", *extremes, f"{mean:.2f}", f"{abs(square - mean**2) ** 0.5:.2f}"]
        )
    header = ["group", "photos", "max height", "max width", "pixel mean", "pixel deviation"]
    return Table("Sizes and pixels", header, rows, "Sizes are in pixels, whose values run from 0 to 255.")


def _lengths(groups: Mapping[str, Photos]) -> Table:
    counts = {name: Counter(map(len, chain(*photos.numbers()))) for name, photos in groups.items()}
    lengths = range(1, max(map(max, counts.values())) + 1)
    rows = [[name, *(f"{count[length]:,}" for length in lengths)] for name, count in counts.items()]
    return Table("Numbers by length", ["group", *(f"{n} digit{'s' * (n > 1)}" for n in lengths)], rows)


def _samples(photos: list[Photo]) -> Gallery:
    items = []
    for photo in photos:
        lines = [f"True {photo.number}", without_folders(photo.name)]
        items.append((boxes.drawn(photo.decode(), photo.digit_boxes, _WIDTH), lines))
        items.append((photo.crop().resize((_WIDTH, _WIDTH // 2)), ["its crop"]))
    return Gallery("Training photos, with their boxes and crops", items, width=160)


def _network(weights: Mapping[str, Any]) -> Table:
    sizes: Counter[str] = Counter()
    for name, array in weights.items():
        sizes[name.rpartition("/")[0]] += array.size
    shapes = {layer: np.shape(weights.get(f"{layer}/kernel", 0)) for layer in sizes}
    rows = [
        [layer, " x ".join(map(str, shapes[layer])) or None, f"{size:,}"] for layer, size in sizes.items()
    ]
    return Table(f"Network: {sizes.total():,} parameters", ["layer", "kernel", "parameters"], rows)


def _histograms(weights: Mapping[str, Any]) -> Plot:
    panels = []
    for name in (name for name in weights if name.endswith("/kernel")):
        axes = panel((1.7, 1.1), yticks=[])
        axes.locator_params(axis="x", nbins=3)
        axes.stairs(*np.histogram(np.asarray(weights[name]), 40), fill=True)
        panels.append((name.removesuffix("/kernel").removesuffix("/Conv_0"), axes))
    return Plot(
        "Weights", panels, "A histogram for each kernel. TensorBoard shows how they moved in training."
    )


def _first_layer(reader: ReportReader, variables: Variables, photo: Photo) -> Gallery:
    crop = np.asarray(reader.prepare(photo.crop()))
    kernel = np.asarray(variables["params"]["conv1"]["kernel"])[:, :, 0]
    maps = np.tensordot(np.lib.stride_tricks.sliding_window_view(crop, kernel.shape[:2]), kernel, 2)
    named = {"input": crop} | {f"channel {index}": maps[..., index] for index in range(maps.shape[-1])}
    items = [
        ((255 * (pixels - pixels.min()) / (np.ptp(pixels) + 1e-9)).astype(np.uint8), [name])
        for name, pixels in named.items()
    ]
    note = "Before the ReLU and the pool, each scaled to its own range."
    return Gallery("The first convolution's output", items, note, 80)
