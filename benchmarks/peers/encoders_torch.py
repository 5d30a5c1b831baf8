"""The encoders in PyTorch, sharing no code with ours: the peer in timings, and the reference in tests."""

import timeit
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_weights

from benchmarks.worker import Facts, Work

State = dict[str, torch.Tensor]
Encode = Callable[[torch.Tensor], tuple[torch.Tensor, torch.Tensor]]


def resnet(state: State) -> Encode:
    """A ResNet of whichever depth the weights have, with PyTorch's own fusion of the batch norms."""
    fused = {}
    for name in (key.removesuffix(".weight") for key, value in state.items() if value.ndim == 4):
        norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
        mean, variance, scale, shift = (
            state[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")
        )
        weight, bias = fuse_conv_bn_weights(state[f"{name}.weight"], None, mean, variance, 1e-5, scale, shift)
        fused[name] = weight.contiguous(memory_format=torch.channels_last), bias

    def conv(x: torch.Tensor, name: str, stride: int = 1) -> torch.Tensor:
        weight, bias = fused[name]
        return functional.conv2d(x, weight, bias, stride, weight.shape[-1] // 2)

    def encode(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        x = functional.max_pool2d(conv(x, "conv1", 2).relu_(), 3, 2, 1)
        for layer in range(1, 5):
            index = 0
            while f"{(block := f'layer{layer}.{index}')}.conv1" in fused:
                stride = 2 if layer > 1 and index == 0 else 1
                if f"{block}.conv3" in fused:
                    y = conv(conv(x, f"{block}.conv1").relu_(), f"{block}.conv2", stride).relu_()
                    y = conv(y, f"{block}.conv3")
                else:
                    y = conv(conv(x, f"{block}.conv1", stride).relu_(), f"{block}.conv2")
                if f"{block}.downsample.0" in fused:
                    x = conv(x, f"{block}.downsample.0", stride)
                x = y.add_(x).relu_()
                index += 1
        return x.mean((2, 3)), x.permute(0, 2, 3, 1)

    return encode


def vgg16(state: State) -> Encode:
    layers: list[torch.nn.Module] = []
    inputs = 3
    for width, count in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(count):
            layers += [torch.nn.Conv2d(inputs, width, 3, padding=1), torch.nn.ReLU(inplace=True)]
            inputs = width
        layers.append(torch.nn.MaxPool2d(2))
    features = torch.nn.Sequential(*layers)
    features.load_state_dict(_under("features.", state))
    features.to(memory_format=torch.channels_last)

    def encode(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        grid = features(x)
        x = grid.flatten(1)
        for name in ("pre_logits.fc1", "pre_logits.fc2"):
            x = functional.linear(x, state[f"{name}.weight"].flatten(1), state[f"{name}.bias"]).relu_()
        return x, grid.permute(0, 2, 3, 1)

    return encode


def siglip(state: State) -> Encode:
    """The reference implementation, from transformers."""
    from transformers import SiglipVisionConfig, SiglipVisionModel

    model = SiglipVisionModel(SiglipVisionConfig()).eval()
    getattr(model, "vision_model", model).load_state_dict(_under("vision_model.", state))

    def encode(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        output = model(pixel_values=x)
        return output.pooler_output, output.last_hidden_state.unflatten(1, (14, 14))

    return encode


def from_transformers(name: str) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """Like `build`, for any vision Transformer on the hub or in a folder."""
    from transformers import AutoConfig, AutoModel, SiglipVisionModel
    from transformers.image_processing_base import ImageProcessingMixin

    is_siglip = AutoConfig.from_pretrained(name).model_type.startswith("siglip")
    model = (SiglipVisionModel if is_siglip else AutoModel).from_pretrained(name).eval()
    preprocessor = ImageProcessingMixin.get_image_processor_dict(name)[0]
    mean, std = torch.tensor([preprocessor["image_mean"], preprocessor["image_std"]])

    @torch.inference_mode()
    def run(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        output = model(pixel_values=((torch.from_numpy(images) / 255 - mean) / std).permute(0, 3, 1, 2))
        tokens, side = output.last_hidden_state, images.shape[1] // model.config.patch_size
        pooled = output.pooler_output if is_siglip else tokens[:, 0]
        return pooled.numpy(), tokens[:, -side * side :].unflatten(1, (side, side)).numpy()

    return run


def build(architecture: str, weights: Path) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """A function from uint8 pictures, channels last, to their pooled features and grids."""
    encode = {"vgg16": vgg16, "siglip": siglip}.get(architecture, resnet)(load_file(weights))
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    if architecture == "siglip":
        mean = std = torch.tensor(0.5)

    @torch.inference_mode()
    def run(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pooled, grid = encode(((torch.from_numpy(images) / 255 - mean) / std).permute(0, 3, 1, 2))
        return pooled.numpy(), grid.numpy()

    return run


def _under(prefix: str, state: State) -> State:
    return {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}


def file_encoder(architecture: str, weights: Path) -> Callable[[Sequence[Path], int], np.ndarray]:
    """A function from JPEG files and a batch size to their pooled features."""
    encode = build(architecture, weights)
    resample = Image.Resampling.BICUBIC if architecture == "siglip" else Image.Resampling.BILINEAR

    def read(file: Path) -> np.ndarray:
        with Image.open(file) as image:
            image.draft("RGB", (448, 448))
            return np.asarray(image.convert("RGB").resize((224, 224), resample))

    def encode_files(files: Sequence[Path], size: int) -> np.ndarray:
        with ThreadPoolExecutor() as pool:
            images = np.stack(list(pool.map(read, files)))
        return np.concatenate([encode(images[n : n + size])[0] for n in range(0, len(images), size)])

    return encode_files


def run(folder: Path, architecture: str) -> Work:
    """At whichever of a few batch sizes suits it best."""
    from torch.utils.flop_counter import FlopCounterMode

    encode, files = file_encoder(architecture, folder / "weights.safetensors"), sorted(folder.glob("*.jpg"))
    with FlopCounterMode(display=False) as counter:
        encode(files[:1], 1)
    some = files[: len(files) // 4]
    size = min((2, 4, 8), key=lambda size: min(timeit.repeat(lambda: encode(some, size), number=1, repeat=2)))

    def work() -> Facts:
        norm = np.linalg.norm(encode(files, size).astype(float))
        return {"norm": norm, "batch_size": size, "flop": len(files) * counter.get_total_flops()}

    return work
