"""ResNet as torchvision defines it (the stride is on the 3x3 convolution), with batch norms folded away."""

from functools import partial, reduce

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from captioning.models.encoders.base import Encoder, FeatureMap, Features
from captioning.models.encoders.checkpoint import Checkpoint, Params
from common.nn.compute import Compute
from common.nn.layers import Conv


class Block(nn.Module):
    """A residual block: two 3x3 convolutions, or a bottleneck of 1x1, 3x3 and 1x1."""

    width: int
    stride: int
    bottleneck: bool
    compute: Compute

    @nn.compact
    def __call__(self, x: FeatureMap) -> FeatureMap:
        pointwise = partial(Conv, kernel=1, compute=self.compute)
        spatial = partial(Conv, self.width, kernel=3, padding=1, compute=self.compute)
        if self.bottleneck:
            y = nn.relu(pointwise(self.width, name="conv1")(x))
            y = nn.relu(spatial(stride=self.stride, name="conv2")(y))
            y = pointwise(4 * self.width, name="conv3")(y)
        else:
            y = nn.relu(spatial(stride=self.stride, name="conv1")(x))
            y = spatial(name="conv2")(y)
        if x.shape[-1] != y.shape[-1]:
            x = pointwise(y.shape[-1], stride=self.stride, name="shortcut")(x)
        return nn.relu(x + y)


class ResNet(Encoder):
    """`grid` is the last stage's output and `pooled` is its mean."""

    blocks: tuple[int, ...]  # in each of the four stages
    bottleneck: bool

    @nn.compact
    def encode(self, pixels: Float[Array, "batch crop crop 3"]) -> Features:
        # One picture's early maps stay in a CPU's cache, and are work enough for a few cores.
        if self.compute.kernels == "cpu" and not self.is_initializing():
            each = nn.scan(
                lambda resnet, _, picture: (None, resnet.early_stages(picture[None])[0]),
                variable_broadcast="params",
                split_rngs={"params": False},
                check_constancy_invariants=False,  # which would trace the stages twice
            )
            x = each(self, None, pixels)[1]
        else:
            x = self.early_stages(pixels)
        x = self.stage(3, self.stage(2, x))
        # XLA would fold the whole last stage's additions into the mean, and run them slowly.
        return Features(jax.lax.optimization_barrier(x).mean((1, 2), dtype=jnp.float32), x)

    @nn.nowrap
    def early_stages(self, pixels: Float[Array, "batch crop crop 3"]) -> FeatureMap:
        x = Conv(64, kernel=7, stride=2, padding=3, compute=self.compute, name="stem")(pixels)
        return self.stage(1, self.stage(0, _overlapping_max_pool(nn.relu(x))))

    @nn.nowrap
    def stage(self, number: int, x: FeatureMap) -> FeatureMap:
        for index in range(self.blocks[number]):
            stride = 2 if number > 0 and index == 0 else 1
            x = Block(64 << number, stride, self.bottleneck, self.compute, name=f"block{number}_{index}")(x)
        return x

    @nn.nowrap
    def convert(self, checkpoint: Checkpoint) -> Params:
        params = {"stem": checkpoint.conv_with_batch_norm("conv1", "bn1")}
        for stage, count in enumerate(self.blocks):
            for index in range(count):
                source = f"layer{stage + 1}.{index}"
                block = params[f"block{stage}_{index}"] = {
                    f"conv{n}": checkpoint.conv_with_batch_norm(f"{source}.conv{n}", f"{source}.bn{n}")
                    for n in ((1, 2, 3) if self.bottleneck else (1, 2))
                }
                if f"{source}.downsample.0" in checkpoint:
                    block["shortcut"] = checkpoint.conv_with_batch_norm(
                        f"{source}.downsample.0", f"{source}.downsample.1"
                    )
        checkpoint.discard("fc.")
        return params


def _overlapping_max_pool(x: FeatureMap) -> FeatureMap:
    """3x3 windows at stride 2, for x >= 0. On a CPU, slices are several times faster than `nn.max_pool`."""
    x = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    windows = (slice(0, -2, 2), slice(1, -1, 2), slice(2, None, 2))
    return reduce(jnp.maximum, (x[:, rows, columns] for rows in windows for columns in windows))
