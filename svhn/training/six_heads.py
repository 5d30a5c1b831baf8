"""The report's training: fixed crops, and the sum of six cross-entropies."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray

from common.data.batches import Batch
from common.nn.compute import Variables
from common.training.step import Aux
from svhn.data.photos import Photo
from svhn.models import decoding
from svhn.models.readers.crops import ReportReader
from svhn.training.base import Mixture, Recipe


def recipe(reader: ReportReader, mixture: Mixture) -> Recipe:
    def convert(photo: Photo) -> dict[str, Any]:
        return {
            "crops": reader.prepare(photo.crop()),
            "digits": decoding.encode([photo.number], reader.max_digits)[0],
            "length": np.int32(min(len(photo.number), reader.max_digits + 1)),
        }

    gather = mixture.photos.arrays(["report", reader.size, reader.max_digits], convert)
    groups = np.array_split(np.arange(len(mixture.real)), len(mixture.real) // 1024 + 1)
    counts = sum(np.bincount(gather(rows)["crops"].ravel(), minlength=256) for rows in groups)
    mean = np.average(np.arange(256), weights=counts)
    deviation = max(np.average((np.arange(256) - mean) ** 2, weights=counts) ** 0.5, 1)

    def initialize(key: PRNGKeyArray) -> Variables:
        params = reader.network.init(key, jnp.zeros((1, *reader.size), jnp.uint8))["params"]
        return {"params": params, "pixels": {"moments": jnp.array([mean, deviation])}}

    return Recipe(initialize, partial(loss, reader.network), lambda step: gather(mixture.rows(step)))


def loss(network: nn.Module, variables: Variables, batch: Batch, key: PRNGKeyArray) -> tuple[Array, Aux]:
    outputs: Any = network.apply(variables, batch["crops"], train=True, rngs={"dropout": key})
    lengths, digits = outputs
    cross_entropy = optax.softmax_cross_entropy_with_integer_labels
    total = cross_entropy(lengths, batch["length"]) + cross_entropy(digits, batch["digits"]).sum(axis=1)
    # From each head alone, as in the report. Validation decodes whole numbers.
    right = digits.argmax(axis=-1) == batch["digits"]
    whole = right.all(axis=1) & (batch["length"] <= digits.shape[1])
    return total.mean(), Aux({"slot_accuracy": right.mean(), "sequence_accuracy": whole.mean()}, {})
