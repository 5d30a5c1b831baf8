"""SmolVLM's eye: a vision Transformer, whose patches are joined in squares and projected to word vectors."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
from einops import rearrange
from jaxtyping import Array, Float

from captioning.models.encoders import vit
from captioning.models.encoders.base import Encoder, Features
from captioning.models.encoders.checkpoint import Checkpoint, Params


class ImageTokens(Encoder):
    """`grid` is the tokens that the language model reads, and `pooled` their mean."""

    tower: Mapping[str, Any]  # the vision Transformer's options
    square: int  # patches along the side of a token
    width: int

    @nn.compact
    def encode(self, pixels: Float[Array, "batch crop crop 3"]) -> Features:
        patches = self._tower(name="tower").encode(pixels).grid
        joined = rearrange(
            patches, "b (rows y) (columns x) d -> b rows columns (y x d)", y=self.square, x=self.square
        )
        tokens = vit.Dense(self.width, use_bias=False, dtype=self.compute.dtype, name="projection")(joined)
        return Features(tokens.mean((1, 2)), tokens)

    @nn.nowrap
    def convert(self, checkpoint: Checkpoint) -> Params:
        checkpoint.drop_prefix("model.")
        checkpoint.discard("lm_head.")
        projection = checkpoint.matrix("connector.modality_projection.proj")
        return {"tower": self._tower(parent=None).convert(checkpoint), "projection": {"kernel": projection}}

    @nn.nowrap
    def _tower(self, **place: Any) -> vit.VisionTransformer:
        return vit.VisionTransformer(
            mean=self.mean, std=self.std, compute=self.compute, **self.tower, **place
        )


def options_from(config: Mapping[str, Any], crop: int) -> dict[str, Any]:
    tower = {"hidden_size": 1152, "num_attention_heads": 16, "patch_size": 32} | config["vision_config"]
    return {
        "tower": vit.options_from({**config, "vision_config": tower}, crop) | {"pooling": "mean"},
        "square": config.get("scale_factor", 2),
        "width": config["text_config"].get("hidden_size", 4096),
    }
