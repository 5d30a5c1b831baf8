"""One vision Transformer, for SigLIP, DINOv2, ViT and the towers of vision-language models."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from einops import rearrange
from jaxtyping import Array, Float

from captioning.models.encoders import vit_weights
from captioning.models.encoders.base import Encoder, Features
from captioning.models.encoders.checkpoint import Checkpoint, Params
from common.nn.compute import Compute
from common.nn.layers import Conv

Tokens = Float[Array, "batch tokens width"]

# On a CPU, bfloat16 products are only fast when they are summed in float32.
Dense = partial(nn.Dense, dot_general=partial(jax.lax.dot_general, preferred_element_type=jnp.float32))
_matmul = partial(jnp.matmul, preferred_element_type=jnp.float32)

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": partial(nn.gelu, approximate=False),
    "gelu_pytorch_tanh": nn.gelu,
    "swiglu": lambda x: nn.silu(x[..., : x.shape[-1] // 2]) * x[..., x.shape[-1] // 2 :],
}


class Attention(nn.Module):
    heads: int
    compute: Compute

    @nn.compact
    def __call__(self, queries: Float[Array, "#batch queries width"], tokens: Tokens) -> Array:
        dense = partial(Dense, tokens.shape[-1], dtype=self.compute.dtype)
        query, key, value = (
            rearrange(dense(name=name)(x), "batch n (heads d) -> batch heads n d", heads=self.heads)
            for name, x in (("query", queries), ("key", tokens), ("value", tokens))
        )
        dtype, columns = self.compute.dtype, key.mT
        if self.compute.kernels == "cpu":  # whose quick bfloat16 product takes no transposed side
            columns = jax.lax.optimization_barrier(columns.astype(dtype))
        scores = _matmul((query * query.shape[-1] ** -0.5).astype(dtype), columns.astype(dtype))
        mixed = _matmul(nn.softmax(scores).astype(dtype), value.astype(dtype))
        return dense(name="out")(rearrange(mixed, "batch heads n d -> batch n (heads d)"))


class FeedForward(nn.Module):
    hidden: int
    activation: str
    epsilon: float
    compute: Compute

    @nn.compact
    def __call__(self, x: Tokens) -> Tokens:
        dense = partial(Dense, dtype=self.compute.dtype)
        hidden = dense(self.hidden, name="expand")(nn.LayerNorm(self.epsilon, name="norm")(x))
        return x + dense(x.shape[-1], name="contract")(ACTIVATIONS[self.activation](hidden))


class VisionTransformer(Encoder):
    """`grid` is the patch tokens after the last layer norm, and `pooled` the head's or the class token."""

    side: int  # patches
    patch: int
    width: int
    hidden: int
    layers: int
    heads: int
    activation: str
    epsilon: float
    pooling: Literal["attention", "class", "mean"]

    @nn.compact
    def encode(self, pixels: Float[Array, "batch crop crop 3"]) -> Features:
        feed_forward = partial(FeedForward, self.hidden, self.activation, self.epsilon, self.compute)
        embed = Conv(self.width, self.patch, self.patch, "VALID", compute=self.compute, name="patches")
        x = rearrange(embed(pixels), "batch rows columns width -> batch (rows columns) width")
        # Adding float32 positions keeps the residual stream in float32, whatever the precision.
        x += self.param("positions", nn.initializers.normal(), x.shape[1:])[None]
        if self.pooling == "class":
            token = self.param("class_token", nn.initializers.normal(), (1, 1, self.width))
            x = jnp.concatenate([jnp.broadcast_to(token, (x.shape[0], 1, self.width)), x], axis=1)
        for n in range(self.layers):
            normed = nn.LayerNorm(self.epsilon, name=f"norm{n}")(x)
            x += Attention(self.heads, self.compute, name=f"attention{n}")(normed, normed)
            x = feed_forward(name=f"feed_forward{n}")(x)
        x = nn.LayerNorm(self.epsilon, name="norm")(x)

        if self.pooling == "attention":
            probe = self.param("probe", nn.initializers.normal(), (1, 1, self.width))
            pooled = Attention(self.heads, self.compute, name="head_attention")(probe, x)
            pooled = feed_forward(name="head_feed_forward")(pooled)[:, 0]
        else:
            pooled = x[:, 0] if self.pooling == "class" else x.mean(1)
        return Features(pooled, x[:, -(self.side**2) :].reshape(-1, self.side, self.side, self.width))

    @nn.nowrap
    def convert(self, checkpoint: Checkpoint) -> Params:
        if self.pooling == "class":
            return vit_weights.from_vit(checkpoint, self.layers, self.side)
        return vit_weights.from_siglip(checkpoint, self.layers, self.side, self.pooling == "attention")


def options_from(config: Mapping[str, Any], crop: int) -> dict[str, Any]:
    """The fields for a config.json, which leaves out whatever equals transformers' defaults."""
    is_siglip = config["model_type"] not in ("vit", "dinov2")
    tower = config.get("vision_config", config)
    width, patch = tower.get("hidden_size", 768), tower.get("patch_size", 16)
    hidden = int(width * tower["mlp_ratio"]) if "mlp_ratio" in tower else tower.get("intermediate_size", 3072)
    activation = tower.get("hidden_act", "gelu_pytorch_tanh" if is_siglip else "gelu")
    if tower.get("use_swiglu_ffn"):
        activation, hidden = "swiglu", 2 * ((hidden * 2 // 3 + 7) // 8 * 8)
    if activation not in ACTIVATIONS:
        raise ValueError(f"its activation is {activation}")
    return {
        "side": crop // patch,
        "patch": patch,
        "width": width,
        "hidden": hidden,
        "layers": tower.get("num_hidden_layers", 12),
        "heads": tower.get("num_attention_heads", 12),
        "activation": activation,
        "epsilon": tower.get("layer_norm_eps", 1e-12 if config["model_type"] == "vit" else 1e-6),
        "pooling": "attention" if is_siglip else "class",
    }
