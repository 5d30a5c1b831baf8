"""The tables and figures of an SVHN run's report."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from einops import rearrange
from flax import traverse_util
from matplotlib.figure import Figure

from common.data.dataset import Dataset
from common.nn.compute import Variables
from common.runs import uncertainty
from common.runs.report import Gallery, Plot, Section, Table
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
    mistakes = [row for row in np.argsort(-shown.confidences).tolist() if not shown.correct[row]]
    return [
        _trust(evaluations),
        _readings(f"Readings ({name})", shown, _spread(len(shown.photos), SHOWN), reader),
        _readings(f"The most confident mistakes ({name})", shown, mistakes[:SHOWN], reader),
    ]


def _spread(count: int, shown: int) -> list[int]:
    return np.unique(np.linspace(0, count - 1, shown).astype(int)).tolist()


def _trust(evaluations: Mapping[str, Evaluation]) -> Plot:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    coverage = figure.add_subplot(121, xlabel="coverage: share of photos answered", ylabel="accuracy")
    honesty = figure.add_subplot(122, xlabel="confidence", ylabel="accuracy")
    coverage.axhline(0.98, color="grey", linestyle=":", label="98%")
    honesty.plot([0, 1], [0, 1], color="grey", linestyle=":")
    for name, each in evaluations.items():
        coverage.plot(*metrics.coverage_curve(each.correct, each.confidences), label=name)
        counts, claimed, found = uncertainty.reliability(each.correct, each.confidences)
        honesty.scatter(claimed, found, s=8 * np.sqrt(counts), alpha=0.7)
    coverage.legend(frameon=False)
    return Plot("Coverage and calibration", figure, "Confidence is calibrated on the validation split.")


def _readings(title: str, evaluation: Evaluation, rows: list[int], reader: Reader) -> Gallery:
    items = []
    for row in rows:
        photo, reading = evaluation.photos[row], evaluation.readings[row]
        picture = photo.crop() if reader.takes_crops else photo.decode()
        found = np.array([reading.box] if reading.box else [])
        verdict = f"read {reading.number or 'nothing'} ({evaluation.confidences[row]:.2f})"
        items.append((boxes.drawn(picture, found, _WIDTH), [f"{photo.number}, {verdict}", photo.name]))
    return Gallery(title, items, width=130 if reader.takes_crops else 200)


def _sizes(groups: Mapping[str, Photos]) -> Table:
    rows = []
    for name, photos in groups.items():
        heights, widths, *moments = np.array(photos.column("moments")).T
        mean, square = (np.average(moment, weights=heights * widths) for moment in moments)
        extremes = [int(heights.max()), int(widths.max())]
        rows.append(
            [name, f"{len(photos):,}", *extremes, f"{mean:.2f}", f"{abs(square - mean**2) ** 0.5:.2f}"]
        )
    return Table("Sizes and pixels", ["", "photos", "max height", "max width", "mean", "deviation"], rows)


def _lengths(groups: Mapping[str, Photos]) -> Table:
    counts = {name: Counter(map(len, photos.column("number"))) for name, photos in groups.items()}
    lengths = range(1, max(map(max, counts.values())) + 1)
    rows = [[name, *(f"{count[length]:,}" for length in lengths)] for name, count in counts.items()]
    return Table("Numbers by length", ["", *lengths], rows)


def _samples(photos: list[Photo]) -> Gallery:
    items = []
    for photo in photos:
        items.append((boxes.drawn(photo.decode(), photo.digit_boxes, _WIDTH), [photo.number, photo.name]))
        items.append((photo.crop().resize((_WIDTH, _WIDTH // 2)), ["its crop"]))
    return Gallery("Training photos, with their boxes and crops", items, width=160)


def _network(weights: Mapping[str, Any]) -> Table:
    sizes: Counter[str] = Counter()
    for name, array in weights.items():
        sizes[name.rpartition("/")[0]] += array.size
    rows = [
        [layer, " x ".join(map(str, weights[f"{layer}/kernel"].shape)), f"{size:,}"]
        for layer, size in sizes.items()
        if f"{layer}/kernel" in weights
    ]
    return Table(f"Network: {sizes.total():,} parameters", ["layer", "kernel", "parameters"], rows)


def _histograms(weights: Mapping[str, Any]) -> Plot:
    kernels = {name.removesuffix("/kernel"): w for name, w in weights.items() if name.endswith("/kernel")}
    lines = -(-len(kernels) // 6)
    figure = Figure(figsize=(12, 1.5 * lines))
    figure.subplots_adjust(0.02, 0.25 / lines, 0.98, 1 - 0.2 / lines, 0.15, 0.75)
    for position, (name, kernel) in enumerate(kernels.items(), 1):
        axes = figure.add_subplot(lines, 6, position, yticks=[])
        axes.stairs(*np.histogram(np.asarray(kernel), 40), fill=True)
        axes.set_title(name.removesuffix("/Conv_0"), fontsize="small")
        axes.tick_params(labelsize="x-small")
    return Plot("Weights", figure, "TensorBoard shows how they moved during training.")


def _first_layer(reader: ReportReader, variables: Variables, photo: Photo) -> Plot:
    crop = reader.prepare(photo.crop())
    kernel = np.asarray(variables["params"]["conv1"]["kernel"])[:, :, 0]
    maps = np.tensordot(np.lib.stride_tricks.sliding_window_view(crop, kernel.shape[:2]), kernel, 2)
    maps = (maps - maps.min(axis=(0, 1))) / (np.ptp(maps, axis=(0, 1)) + 1e-9)
    sheet = rearrange(np.pad(maps, ((1, 1), (1, 1), (0, 0))), "y x (row column) -> (row y) (column x)", row=2)
    figure = Figure(figsize=(10, 2.3), layout="constrained")
    panels = {"input": crop, "its 16 channels, each scaled to its own range": sheet}
    for axes, (title, pixels) in zip(figure.subplots(1, 2, width_ratios=[1, 4]), panels.items(), strict=True):
        axes.imshow(pixels, cmap="gray")
        axes.set(title=title, xticks=[], yticks=[])
    return Plot("The first convolution's output", figure, "Before the ReLU and the pool.")
