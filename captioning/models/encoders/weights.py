"""An encoder's architecture and parameters, from its pretrained weights."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from flax.traverse_util import flatten_dict

from captioning.models.encoders.checkpoint import Checkpoint, Params
from captioning.models.encoders.spec import EncoderSpec, declaration, declared
from common.data import hub
from common.errors import UserError


class Pretrained(NamedTuple):
    """`params` and `source` are None for an encoder that starts at random. An unknown licence is empty."""

    spec: EncoderSpec
    params: Params | None
    source: hub.Weights | None
    licence: str


def pretrained(
    name: str, weights: str = "", revision: str = "", options: Mapping[str, Any] | None = None
) -> Pretrained:
    """`weights` is a hub name, a folder or a safetensors file, or empty for the encoder's usual ones."""
    known, spec = declaration(name), declared(name, options)
    weights = weights or known.weights
    if not weights:
        return Pretrained(spec, None, None, known.licence)
    source = hub.locate(weights, revision)
    is_usual = weights == known.weights
    is_bare = not (source.name or source.beside("config.json").is_file())
    if known.model_types and not (known.options and (is_usual or is_bare)):
        spec = _configured(spec, source)
        spec = replace(spec, options={**spec.options, **(options or {})})
    return Pretrained(spec, load(spec, source), source, known.licence if is_usual else "")


def load(spec: EncoderSpec, source: hub.Weights) -> Params:
    """The `params` collection of `spec.module()`, as float32 NumPy arrays."""
    try:
        with source.open() as (names, read):
            params = _convert(spec, Checkpoint(names, read))
    except NotImplementedError:
        raise UserError(
            f"The {spec.architecture} encoder takes no pretrained weights: leave them unset."
        ) from None
    except (KeyError, ValueError) as error:
        raise _unfit(spec, source, error) from error
    if not all(np.isfinite(array).all() for array in jax.tree.leaves(params)):
        raise UserError(
            f"{source.path.resolve()} holds values that are not finite: delete it and fetch it again."
        )
    return params


def _configured(spec: EncoderSpec, source: hub.Weights) -> EncoderSpec:
    config = hub.read_json(source.beside("config.json"))
    try:
        if config["model_type"] not in declaration(spec.architecture).model_types:
            raise ValueError(f"its model type is {config['model_type']}")
        return spec.configured(config, hub.read_json(source.beside("preprocessor_config.json")))
    except (KeyError, ValueError) as error:
        raise _unfit(spec, source, error) from error


def _unfit(spec: EncoderSpec, source: hub.Weights, error: Exception) -> UserError:
    cause = f"it lacks {error}" if isinstance(error, KeyError) else error
    usual = declaration(spec.architecture).weights or "its author's"
    return UserError(f"{source.path} does not fit {spec.architecture} ({cause}): use weights like {usual}.")


def _convert(spec: EncoderSpec, checkpoint: Checkpoint) -> Params:
    params = spec.module().convert(checkpoint)
    # A deeper ResNet has every tensor of a shallower one, so only the leftovers give it away.
    if checkpoint.unread:
        raise ValueError(f"it also has '{min(checkpoint.unread)}'")
    expected = jax.eval_shape(spec.initialize, jax.random.key(0))
    found = flatten_dict(params, sep=".")
    for name, array in flatten_dict(expected, sep=".").items():
        if found[name].shape != array.shape:
            raise ValueError(f"{name} has shape {found[name].shape}, not {array.shape}")
    return params
