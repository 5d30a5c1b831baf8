"""The encoder and the decoder together."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from captioning.models.decoders.recurrent import Decoder
from captioning.models.decoding import Captions, generate
from captioning.models.features import Extractor, Features
from captioning.text.vocabulary import PAD
from common.runs.run import Variables


@dataclass(frozen=True)
class Model:
    """The variables are the decoder's. An encoder that learns has its own under `params/encoder`.

    `inputs` are pixels if the encoder learns, and its features if it is frozen.
    """

    extractor: Extractor
    decoder: Decoder
    max_words: int

    def features(self, variables: Variables, inputs: Any) -> Features:
        params = variables["params"]
        return self.extractor(params["encoder"], inputs) if "encoder" in params else inputs

    def initialize_decoder(self, key: PRNGKeyArray, feature_shapes: Features) -> Variables:
        features = jax.tree.map(lambda shape: jnp.zeros(shape.shape, shape.dtype), feature_shapes)
        return dict(self.decoder.init(key, features, jnp.full((1, 2), PAD)))

    def logits(
        self,
        variables: Variables,
        inputs: Any,
        targets: Int[Array, "batch *samples steps"],
        key: PRNGKeyArray | None,
    ) -> tuple[Float[Array, "steps captions vocabulary"], Variables]:
        """With a key, in training mode. Also returns the batch statistics."""
        features, rngs = self.features(variables, inputs), {} if key is None else {"dropout": key}
        logits, updates = self.decoder.apply(
            variables, features, targets, bool(rngs), rngs=rngs, mutable="batch_stats"
        )
        return logits, dict(updates)

    @partial(jax.jit, static_argnames=("self", "samples"))
    def generate(
        self, variables: Variables, inputs: Any, key: PRNGKeyArray | None = None, samples: int = 1
    ) -> Captions:
        return generate(
            self.decoder, variables, self.features(variables, inputs), self.max_words, key, samples
        )
