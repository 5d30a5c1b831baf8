"""The vision Transformer's parameters, from the checkpoints of each family."""

import math

import numpy as np
from jaxtyping import Float

from captioning.models.encoders.checkpoint import Checkpoint, Params

PROJECTIONS = ("query", "key", "value")


def from_siglip(checkpoint: Checkpoint, layers: int, side: int, has_head: bool) -> Params:
    def feed_forward(source: str, norm: str) -> Params:
        return {
            "norm": checkpoint.layer_norm(f"{source}.{norm}"),
            "expand": checkpoint.dense(f"{source}.mlp.fc1"),
            "contract": checkpoint.dense(f"{source}.mlp.fc2"),
        }

    checkpoint.discard("text_model.", "logit_")
    checkpoint.drop_prefix("vision_model.")
    params = {
        "patches": checkpoint.conv("embeddings.patch_embedding"),
        "positions": resample(checkpoint.take("embeddings.position_embedding.weight"), side),
        "norm": checkpoint.layer_norm("post_layernorm"),
    }
    for n in range(layers):
        source = f"encoder.layers.{n}"
        params[f"norm{n}"] = checkpoint.layer_norm(f"{source}.layer_norm1")
        params[f"attention{n}"] = {
            name: checkpoint.dense(f"{source}.self_attn.{theirs}_proj")
            for name, theirs in zip((*PROJECTIONS, "out"), ("q", "k", "v", "out"), strict=True)
        }
        params[f"feed_forward{n}"] = feed_forward(source, "layer_norm2")
    if has_head:
        kernels = np.split(checkpoint.take("head.attention.in_proj_weight"), 3)
        biases = np.split(checkpoint.take("head.attention.in_proj_bias"), 3)
        params["probe"] = checkpoint.take("head.probe")
        params["head_attention"] = {
            name: {"kernel": kernels[n].T, "bias": biases[n]} for n, name in enumerate(PROJECTIONS)
        } | {"out": checkpoint.dense("head.attention.out_proj")}
        params["head_feed_forward"] = feed_forward("head", "layernorm")
    return params


def from_vit(checkpoint: Checkpoint, layers: int, side: int) -> Params:
    """ViT or DINOv2, whose layer scales are folded into the layers before them."""

    def scaled(layer: str, scale: str) -> Params:
        factor = checkpoint.take(scale) if is_dino else np.float32(1)
        return {name: array * factor for name, array in checkpoint.dense(layer).items()}

    checkpoint.drop_prefix("vit.", "dinov2.")
    checkpoint.discard("classifier.", "pooler.", "embeddings.mask_token")
    is_dino = "encoder.layer.0.norm1" in checkpoint
    if "encoder.layer.0.mlp.weights_in" in checkpoint:
        expand, contract = "mlp.weights_in", "mlp.weights_out"
    else:
        expand, contract = ("mlp.fc1", "mlp.fc2") if is_dino else ("intermediate.dense", "output.dense")
    before, after = ("norm1", "norm2") if is_dino else ("layernorm_before", "layernorm_after")
    positions = checkpoint.take("embeddings.position_embeddings")[0]
    params = {
        "patches": checkpoint.conv("embeddings.patch_embeddings.projection"),
        "class_token": checkpoint.take("embeddings.cls_token") + positions[0],
        "positions": resample(positions[1:], side),
        "norm": checkpoint.layer_norm("layernorm"),
    }
    for n in range(layers):
        source = f"encoder.layer.{n}"
        params[f"norm{n}"] = checkpoint.layer_norm(f"{source}.{before}")
        params[f"attention{n}"] = {
            name: checkpoint.dense(f"{source}.attention.attention.{name}") for name in PROJECTIONS
        } | {"out": scaled(f"{source}.attention.output.dense", f"{source}.layer_scale1.lambda1")}
        params[f"feed_forward{n}"] = {
            "norm": checkpoint.layer_norm(f"{source}.{after}"),
            "expand": checkpoint.dense(f"{source}.{expand}"),
            "contract": scaled(f"{source}.{contract}", f"{source}.layer_scale2.lambda1"),
        }
    return params


def resample(positions: Float[np.ndarray, "cells width"], side: int) -> Float[np.ndarray, "new_cells width"]:
    """For another size of picture, by PyTorch's bicubic filter, which is sharper than JAX's or Pillow's."""
    old = math.isqrt(len(positions))
    if old == side:
        return positions
    centres = (np.arange(side)[:, None] + 0.5) * old / side - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    d = np.abs(centres - taps)
    shares = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (((d - 5) * d + 8) * d - 4))
    matrix = np.einsum("st,sto->so", shares, np.eye(old)[taps.clip(0, old - 1)]).astype(np.float32)
    rows = (matrix @ positions.astype(np.float32).reshape(old, -1)).reshape(side, old, -1)
    return (matrix @ rows).reshape(side * side, -1)
