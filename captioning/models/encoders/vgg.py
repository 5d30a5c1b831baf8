"""VGG-16 up to fc7."""

import flax.linen as nn
from einops import rearrange
from jaxtyping import Array, Float

from captioning.models.encoders.base import Encoder, Features
from captioning.models.encoders.checkpoint import Checkpoint, Params
from common.nn.layers import Conv, max_pool

# Each stage's width, and the places of its convolutions in PyTorch's `features` sequence.
STAGES = ((64, (0, 2)), (128, (5, 7)), (256, (10, 12, 14)), (512, (17, 19, 21)), (512, (24, 26, 28)))


class VGG16(Encoder):
    """`grid` is the last pool's output and `pooled` is fc7 after its ReLU."""

    @nn.compact
    def encode(self, pixels: Float[Array, "batch crop crop 3"]) -> Features:
        grid = pixels
        for width, places in STAGES:
            for place in places:
                grid = nn.relu(Conv(width, compute=self.compute, name=f"conv{place}")(grid))
            grid = max_pool(grid)
        x = rearrange(grid, "batch rows columns channels -> batch (channels rows columns)")
        for name in ("fc6", "fc7"):
            x = nn.relu(nn.Dense(4096, dtype=self.compute.dtype, name=name)(x))
        return Features(x, grid)

    @nn.nowrap
    def convert(self, checkpoint: Checkpoint) -> Params:
        params = {f"conv{n}": checkpoint.conv(f"features.{n}") for _, places in STAGES for n in places}
        from_timm = "pre_logits.fc1" in checkpoint
        params["fc6"] = checkpoint.dense("pre_logits.fc1" if from_timm else "classifier.0")
        params["fc7"] = checkpoint.dense("pre_logits.fc2" if from_timm else "classifier.3")
        checkpoint.discard("head.", "classifier.6.")
        return params
