"""The encoder and the decoder together."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from captioning.models.decoders.base import Decoder
from captioning.models.decoding import Captions, Decoding, generate
from captioning.models.features import Extractor, Features
from common.nn.compute import FROZEN, PLAIN, Variables


@dataclass(frozen=True)
class Model:
    """The variables are the decoder's. An encoder that learns has its own under `params/encoder`.

    `inputs` are pixels if the encoder learns, and its features if it is frozen.
    """

    extractor: Extractor
    decoder: Decoder
    decoding: Decoding

    def plain(self) -> "Model":
        """The same in float32, with nothing that suits only this host."""
        extractor, decoding = (
            replace(self.extractor, compute=PLAIN),
            replace(self.decoding, drop_finished=False),
        )
        return replace(
            self, extractor=extractor, decoder=self.decoder.clone(compute=PLAIN), decoding=decoding
        )

    def features(self, variables: Variables, inputs: Any) -> Features:
        if isinstance(inputs, dict):
            return inputs
        return self.extractor(variables["params"].get("encoder", {}), inputs)

    def initialize_decoder(self, key: PRNGKeyArray, feature_shapes: Features) -> Variables:
        """Without the frozen weights, which are loaded."""
        features = jax.tree.map(lambda shape: jnp.zeros(shape.shape, shape.dtype), feature_shapes)
        variables = self.decoder.init(key, features, jnp.zeros((len(features["pooled"]), 1, 2), jnp.int32))
        return {name: collection for name, collection in variables.items() if name != FROZEN}

    def logits(
        self,
        variables: Variables,
        inputs: Any,
        targets: Int[Array, "batch captions steps"],
        key: PRNGKeyArray | None,
    ) -> tuple[Float[Array, "batch captions steps vocabulary"], Variables]:
        """Of each target, given those before it. With a key, in training mode, with new statistics."""
        features, rngs = self.features(variables, inputs), {} if key is None else {"dropout": key}
        previous = jnp.roll(targets, 1, axis=-1).at[..., 0].set(self.decoding.special.start)
        logits, updates = self.decoder.apply(
            variables, features, previous, bool(rngs), rngs=rngs, mutable="batch_stats"
        )
        return logits, dict(updates)

    @partial(jax.jit, static_argnames=("self", "samples"))
    def generate(
        self, variables: Variables, inputs: Any, key: PRNGKeyArray | None = None, samples: int = 1
    ) -> Captions:
        features = self.features(variables, inputs)
        return generate(self.decoder, self.decoding, variables, features, key, samples)
