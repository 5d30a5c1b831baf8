"""The encoders on offer, and how each wants its pictures."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from PIL.Image import Resampling

from captioning.models.encoders.base import Encoder
from captioning.models.encoders.resnet import ResNet
from captioning.models.encoders.siglip import SigLIP
from captioning.models.encoders.tiny import Tiny
from captioning.models.encoders.vgg import VGG16
from common.nn.compute import PLAIN, Compute

HALVES = (0.5, 0.5, 0.5)


@dataclass(frozen=True)
class EncoderSpec:
    """Pictures are squashed to `resize` pixels square with the filter `resample`, then cropped to `crop`.

    The module itself scales pixels to [0, 1] and standardises them by `mean` and `std`. The defaults are
    those of torchvision's ImageNet models.
    """

    architecture: str
    resize: int = 256
    crop: int = 224
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)
    resample: Resampling = Resampling.BILINEAR

    def module(self, compute: Compute = PLAIN) -> Encoder:
        return ARCHITECTURES[self.architecture](mean=self.mean, std=self.std, compute=compute)


ARCHITECTURES: dict[str, Callable[..., Encoder]] = {
    "resnet18": partial(ResNet, (2, 2, 2, 2), bottleneck=False),
    "resnet34": partial(ResNet, (3, 4, 6, 3), bottleneck=False),
    "resnet50": partial(ResNet, (3, 4, 6, 3), bottleneck=True),
    "resnet101": partial(ResNet, (3, 4, 23, 3), bottleneck=True),
    "resnet152": partial(ResNet, (3, 8, 36, 3), bottleneck=True),
    "vgg16": VGG16,
    "siglip": SigLIP,
    "tiny": Tiny,
}

SPECS = {name: EncoderSpec(name) for name in ARCHITECTURES} | {
    "siglip": EncoderSpec("siglip", 224, 224, HALVES, HALVES, Resampling.BICUBIC),
    "tiny": EncoderSpec("tiny", 48, 48, HALVES, HALVES),
}
