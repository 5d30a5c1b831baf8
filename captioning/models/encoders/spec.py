"""The encoders on offer, and the plain values that say which network one is and how it wants its pictures."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any

import jax.numpy as jnp
from flax.core import FrozenDict
from jaxtyping import PRNGKeyArray
from PIL.Image import Resampling

from captioning.models.encoders import image_tokens
from captioning.models.encoders.base import HALVES, Colour, Declaration, Encoder
from captioning.models.encoders.checkpoint import Params
from captioning.models.encoders.resnet import ResNet
from captioning.models.encoders.tiny import Tiny
from captioning.models.encoders.vgg import VGG16
from captioning.models.encoders.vit import VisionTransformer, options_from
from common.config import parts
from common.errors import UserError
from common.nn.compute import PLAIN, Compute


def _resnet(depth: int, *blocks: int) -> tuple[Callable[..., Encoder], Declaration]:
    declared = Declaration(weights=f"timm/resnet{depth}.tv_in1k", licence="BSD-3-Clause")
    return partial(ResNet, blocks, bottleneck=depth >= 50), declared


def _transformer(weights: str, model_type: str, **known: Any) -> tuple[Callable[..., Encoder], Declaration]:
    declared = Declaration(weights=weights, licence="Apache-2.0", model_types=(model_type,), **known)
    return VisionTransformer, declared


_SIGLIP = {"resize": 224, "mean": HALVES, "std": HALVES, "resample": Resampling.BICUBIC}
BUILT_IN: dict[str, tuple[Callable[..., Encoder], Declaration]] = {
    "resnet18": _resnet(18, 2, 2, 2, 2),
    "resnet34": _resnet(34, 3, 4, 6, 3),
    "resnet50": _resnet(50, 3, 4, 6, 3),
    "resnet101": _resnet(101, 3, 4, 23, 3),
    "resnet152": _resnet(152, 3, 8, 36, 3),
    "vgg16": (VGG16, Declaration(weights="timm/vgg16.tv_in1k", licence="BSD-3-Clause")),
    "siglip": _transformer(
        "google/siglip-base-patch16-224",
        "siglip",
        options=options_from({"model_type": "siglip"}, 224),
        **_SIGLIP,
    ),
    "siglip2": _transformer("google/siglip2-base-patch16-224", "siglip"),
    "dinov2": _transformer("facebook/dinov2-small", "dinov2"),
    "vit": _transformer("google/vit-base-patch16-224", "vit"),
    "smolvlm": (
        image_tokens.ImageTokens,
        Declaration(
            weights="HuggingFaceTB/SmolVLM-256M-Instruct",
            licence="Apache-2.0",
            model_types=("idefics3", "smolvlm"),
        ),
    ),
    "tiny": (Tiny, Tiny.declaration),
}


@dataclass(frozen=True)
class EncoderSpec:
    """A `Declaration`'s preprocessing, and the arguments of the class that `architecture` names."""

    architecture: str
    resize: int
    crop: int
    mean: Colour
    std: Colour
    resample: Resampling
    options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("mean", "std", "options"):  # a spec is a static argument of compiled functions
            object.__setattr__(self, name, hashable(getattr(self, name)))
        object.__setattr__(self, "resample", Resampling(self.resample))

    def module(self, compute: Compute = PLAIN) -> Encoder:
        build = _offer(self.architecture)[0]
        try:
            return build(mean=self.mean, std=self.std, compute=compute, **self.options)
        except TypeError as error:
            raise UserError(f"The encoder's options do not suit {self.architecture}: {error}.") from error

    def initialize(self, key: PRNGKeyArray) -> Params:
        variables = dict(self.module().init(key, jnp.zeros((1, self.crop, self.crop, 3), jnp.uint8)))
        params = variables.pop("params", {})
        if variables:
            raise UserError(
                f"{self.architecture} has {min(variables)}, but an encoder may have only params. "
                "Use LayerNorm or GroupNorm in place of BatchNorm."
            )
        return params

    def to_json(self) -> dict[str, Any]:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return values | {"resample": int(self.resample), "options": FrozenDict(self.options).unfreeze()}

    def identity(self) -> dict[str, Any]:
        """What names its features in the cache."""
        values = self.to_json()
        if self.architecture in BUILT_IN and self.options == declared(self.architecture).options:
            del values["options"]
        return values

    def configured(self, config: Mapping[str, Any], preprocessor: Mapping[str, Any]) -> "EncoderSpec":
        """As a model's config.json and preprocessor_config.json describe it."""
        is_tiled = "max_image_size" in preprocessor  # SmolVLM, which gets the whole picture as one tile
        resize = preprocessor["max_image_size"]["longest_edge"] if is_tiled else _side(preprocessor["size"])
        crop = _side(preprocessor["crop_size"]) if preprocessor.get("do_center_crop") else resize
        mean, std = preprocessor["image_mean"], preprocessor["image_std"]
        resample = preprocessor.get("resample", Resampling.BILINEAR)
        options = (image_tokens.options_from if is_tiled else options_from)(config, crop)
        return replace(self, resize=resize, crop=crop, mean=mean, std=std, resample=resample, options=options)


def declaration(name: str) -> Declaration:
    return _offer(name)[1]


def declared(name: str, options: Mapping[str, Any] | None = None) -> EncoderSpec:
    """As far as it is known without its weights' config."""
    known = declaration(name)
    arguments = {**known.options, **(options or {})}
    return EncoderSpec(name, known.resize, known.crop, known.mean, known.std, known.resample, arguments)


def _offer(name: str) -> tuple[Callable[..., Encoder], Declaration]:
    if name in BUILT_IN:
        return BUILT_IN[name]
    if ":" not in name:
        raise UserError(
            f"config.encoder.name is {name!r}, but must be one of {', '.join(BUILT_IN)}, "
            "or your own module:Class."
        )
    own = parts.find(name, Encoder)
    return own, own.declaration


def _side(size: int | Mapping[str, int]) -> int:
    return size if isinstance(size, int) else size.get("shortest_edge") or size["height"]


def hashable(value: Any) -> Any:
    if isinstance(value, Mapping):
        return FrozenDict({name: hashable(item) for name, item in value.items()})
    return tuple(map(hashable, value)) if isinstance(value, list | tuple) else value
