"""The captioning part of a sweep's `comparison.html`."""

from collections.abc import Mapping

import numpy as np

from captioning.config import Settings
from captioning.data import sources
from common.data import images
from common.errors import UserError
from common.runs.folder import Folder
from common.runs.report import Gallery

SHOWN = 10


def side_by_side(runs: Mapping[str, Folder[Settings]], split: str) -> Gallery:
    first = next(iter(runs.values()))
    source = first.settings.data.source
    data = sources.prepare(source, first.settings.data)
    if data.fingerprint != first.manifest["fingerprints"]["data"]:
        raise UserError(f"The data in {source} has changed since these runs were trained.")
    captions = {name: run.read_json(f"captions/{split}.json") for name, run in runs.items()}
    items = []
    for row in np.random.default_rng(0).permutation(len(data[split]))[:SHOWN]:
        record = data[split][row]
        lines = [record["captions"][0], *(f"{name}: {c[row]['caption']}" for name, c in captions.items())]
        items.append((images.load(record["image"], at_least=400).image, lines))
    return Gallery("Captions side by side", items, "A reference, then each variant's first seed.", 380)
