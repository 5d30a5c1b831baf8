"""The vision tower of SigLIP: a vision transformer whose tokens are pooled by attention."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange
from jaxtyping import Array, Float

from captioning.models.encoders.base import Encoder, Features
from captioning.models.encoders.checkpoint import Checkpoint, Params
from common.nn.compute import Compute
from common.nn.layers import Conv

Tokens = Float[Array, "batch tokens width"]

# On a CPU, bfloat16 products are only fast when they are summed in float32.
Dense = partial(nn.Dense, dot_general=partial(jax.lax.dot_general, preferred_element_type=jnp.float32))


class Attention(nn.Module):
    heads: int
    compute: Compute

    @nn.compact
    def __call__(self, queries: Tokens, tokens: Tokens) -> Tokens:
        dense = partial(Dense, tokens.shape[-1], dtype=self.compute.dtype)
        query, key, value = (
            rearrange(dense(name=name)(x), "batch n (heads d) -> batch heads n d", heads=self.heads)
            for name, x in (("query", queries), ("key", tokens), ("value", tokens))
        )
        scores = (query * query.shape[-1] ** -0.5) @ key.mT
        mixed = nn.softmax(scores) @ value
        return dense(name="out")(rearrange(mixed, "batch heads n d -> batch n (heads d)"))


class FeedForward(nn.Module):
    compute: Compute

    @nn.compact
    def __call__(self, x: Tokens) -> Tokens:
        dense = partial(Dense, dtype=self.compute.dtype)
        hidden = dense(4 * x.shape[-1], name="expand")(nn.LayerNorm(name="norm")(x))
        return x + dense(x.shape[-1], name="contract")(nn.gelu(hidden))


class SigLIP(Encoder):
    """`grid` is the patch tokens after the last layer norm, and `pooled` is the attention head's output."""

    patch: int = 16
    width: int = 768
    layers: int = 12
    heads: int = 12

    @nn.compact
    def encode(self, pixels: Float[Array, "batch crop crop 3"]) -> Features:
        patches = Conv(self.width, self.patch, self.patch, "VALID", compute=self.compute, name="patches")(
            pixels
        )
        x = rearrange(patches, "batch rows columns width -> batch (rows columns) width")
        # Adding float32 positions keeps the residual stream in float32, whatever the precision.
        x += self.param("positions", nn.initializers.normal(), x.shape[1:])[None]
        for n in range(self.layers):
            normed = nn.LayerNorm(name=f"norm{n}")(x)
            x += Attention(self.heads, self.compute, name=f"attention{n}")(normed, normed)
            x = FeedForward(self.compute, name=f"feed_forward{n}")(x)
        x = nn.LayerNorm(name="norm")(x)

        probe = self.param("probe", nn.initializers.normal(), (1, 1, self.width))
        pooled = Attention(self.heads, self.compute, name="head_attention")(probe, x)
        pooled = FeedForward(self.compute, name="head_feed_forward")(pooled)
        return Features(pooled[:, 0], x.reshape(patches.shape))

    @nn.nowrap
    def convert(self, checkpoint: Checkpoint) -> Params:
        def feed_forward(source: str, norm: str) -> Params:
            return {
                "norm": checkpoint.layer_norm(f"{source}.{norm}"),
                "expand": checkpoint.dense(f"{source}.mlp.fc1"),
                "contract": checkpoint.dense(f"{source}.mlp.fc2"),
            }

        head = "vision_model.head"
        stacked = {
            "kernel": checkpoint.take(f"{head}.attention.in_proj_weight").T,
            "bias": checkpoint.take(f"{head}.attention.in_proj_bias"),
        }
        params = {
            "patches": checkpoint.conv("vision_model.embeddings.patch_embedding"),
            "positions": checkpoint.take("vision_model.embeddings.position_embedding.weight"),
            "norm": checkpoint.layer_norm("vision_model.post_layernorm"),
            "probe": checkpoint.take(f"{head}.probe"),
            "head_attention": {
                name: jax.tree.map(lambda array, n=n: np.split(array, 3, axis=-1)[n], stacked)
                for n, name in enumerate(("query", "key", "value"))
            }
            | {"out": checkpoint.dense(f"{head}.attention.out_proj")},
            "head_feed_forward": feed_forward(head, "layernorm"),
        }
        for n in range(self.layers):
            source = f"vision_model.encoder.layers.{n}"
            params[f"norm{n}"] = checkpoint.layer_norm(f"{source}.layer_norm1")
            params[f"attention{n}"] = {
                name: checkpoint.dense(f"{source}.self_attn.{theirs}_proj")
                for name, theirs in (("query", "q"), ("key", "k"), ("value", "v"), ("out", "out"))
            }
            params[f"feed_forward{n}"] = feed_forward(source, "layer_norm2")
        checkpoint.discard("text_model.", "logit_")
        return params
