"""Fine-tuning an adapter without forgetting.

After twenty photos of Rex, a model would see Rex everywhere. So each step also shows it pictures of other
subjects, and holds it to what it said of them before. They are made of averages over the photos that it first
learned from, and so need no data set.
"""

import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray
from scipy.cluster.vq import kmeans2

from captioning.data.inputs import Rows
from captioning.models.features import Features
from captioning.models.model import Model
from captioning.training.cross_entropy import token_surprise
from common.data.batches import Batch, Plan
from common.nn.compute import Variables
from common.runs.folder import Folder
from common.system import devices
from common.system.inference import map_rows
from common.training.step import Aux, Loss

SUBJECTS_FILE = "subjects.safetensors"
PARENT = "parent"  # the collection that holds the adapter as it was
MOST_SUBJECTS, PHOTOS_PER_SUBJECT, FEWEST_PHOTOS = 56, 20, 5
PARTS = 24  # different tokens in a subject's picture
CONTRAST = 1.25  # gives back some of the spread that averaging takes
MOST_PHOTOS_READ = 2000

# "mean": [tokens, width], "parts": [subjects, parts, width], and "layout": [subjects, tokens], of parts
Subjects = dict[str, np.ndarray]
Load = Callable[[Rows], Features]


def read(folder: Folder[Any]) -> Subjects:
    return folder.load_arrays(SUBJECTS_FILE) if (folder.path / SUBJECTS_FILE).exists() else {}


def summarise(load: Load, count: int) -> Subjects:
    """Groups the photos by subject, and then each group's tokens. Empty if there are too few photos."""
    grids = _grids(load, count).astype(np.float32)
    if len(grids) < 2 * PHOTOS_PER_SUBJECT:
        return {}
    mean, random = grids.mean(0), np.random.default_rng(0)
    grids -= mean
    _, groups = _cluster(_unit(grids.mean(1)), min(len(grids) // PHOTOS_PER_SUBJECT, MOST_SUBJECTS), "++")
    parts, layouts = [], []
    for group in np.flatnonzero(np.bincount(groups) >= FEWEST_PHOTOS):
        centres, labels = _cluster(np.concatenate(grids[groups == group]), min(PARTS, len(mean)), "points")
        parts.append(CONTRAST * centres)
        layouts.append([random.choice(place) for place in labels.reshape(-1, len(mean)).T])
    arrays = {"mean": mean, "parts": np.array(parts)}
    return {name: a.astype(np.float16) for name, a in arrays.items()} | {
        "layout": np.array(layouts, np.uint8)
    }


def examples(subjects: Subjects, load: Load, count: int, model: Model, parent: Variables) -> Batch:
    """With the parent's captions. The fifth that is most like the new photos is left out, free to change."""
    offsets = np.take_along_axis(subjects["parts"], subjects["layout"][..., None], 1).astype(np.float32)
    own = _grids(load, count).mean(0, np.float32) - subjects["mean"]
    likeness = _unit(offsets.mean(1)) @ own.mean(0)
    grids = subjects["mean"] + offsets[np.argsort(likeness, kind="stable")[: max(len(offsets) * 4 // 5, 1)]]
    features = {"grid": grids.astype(np.float16), "pooled": grids.mean(1).astype(np.float16)}
    written = map_rows(
        lambda batch: model.generate(parent, batch)[:2],
        lambda rows: _take(features, rows),
        np.arange(len(grids)),
        model.decoder.decoding_batch_size,
    )
    tokens, mask = (array[:, None, : written[1].sum(1).max()] for array in written)
    return devices.from_lead({"inputs": features, "tokens": tokens, "mask": mask})


def loader(load_own: Callable[[int], Batch], old: Batch, plan: Plan) -> Callable[[int], Batch]:
    def load(step: int) -> Batch:
        rows = np.resize(plan.random(step).permutation(len(old["tokens"])), plan.batch_size)
        return load_own(step) | {"old": _take(old, devices.host_share(rows))}

    return load


def loss(model: Model, weight: float) -> Loss:
    """A token counts for as much as it surprised the parent, so a new name is learned before the rest."""

    def logits(variables: Variables, batch: Batch) -> Float[Array, "batch captions steps vocabulary"]:
        return model.logits(variables, batch["inputs"], batch["tokens"], None)[0]

    def learn_and_keep(variables: Variables, batch: Batch, _: PRNGKeyArray) -> tuple[Float[Array, ""], Aux]:
        parent, mask = variables | {"params": variables[PARENT]}, batch["mask"]
        surprise, novelty = (
            token_surprise(logits(v, batch), batch["tokens"])[0] for v in (variables, parent)
        )
        learning = jnp.average(surprise, weights=jnp.maximum(novelty, 0.1) * mask)
        now, before = (jax.nn.log_softmax(logits(v, batch["old"])) for v in (variables, parent))
        drift = (jnp.exp(before) * (before - now)).sum(-1).mean(where=batch["old"]["mask"])
        return learning + weight * drift, Aux(
            {"cross_entropy": surprise.mean(where=mask), "drift": drift}, {}
        )

    return learn_and_keep


def _grids(load: Load, count: int) -> Float[np.ndarray, "photos tokens width"]:
    most = min(count, MOST_PHOTOS_READ)
    return load(np.arange(most) * count // most)["grid"]


def _take(tree: Any, rows: Rows) -> Any:
    return jax.tree.map(lambda array: array[rows], tree)


def _unit(vectors: Float[np.ndarray, "count width"]) -> Float[np.ndarray, "count width"]:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-6)


def _cluster(
    points: Float[np.ndarray, "points width"], count: int, start: str
) -> tuple[Float[np.ndarray, "count width"], Int[np.ndarray, " points"]]:
    with warnings.catch_warnings(action="ignore"):  # of an empty cluster, which does no harm
        return kmeans2(points, count, minit=start, seed=0)
