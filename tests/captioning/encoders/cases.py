"""The inputs that the tests and record.py share. Needs no JAX."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

RECORDED = Path(__file__).with_name("recorded.json")
PRETRAINED = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.tv_in1k",
    "vgg16": "timm/vgg16.tv_in1k",
}
TRANSFORMERS = {
    "siglip": "google/siglip-base-patch16-224",
    "siglip2": "google/siglip2-base-patch16-224",
    "dinov2": "facebook/dinov2-small",
    "vit": "google/vit-base-patch16-224",
}
# Blocks in each stage, and whether they are bottlenecks: Table 1 of He et al., 2015.
RANDOM = {
    "resnet18": ((2, 2, 2, 2), False),
    "resnet34": ((3, 4, 6, 3), False),
    "resnet101": ((3, 4, 23, 3), True),
    "resnet152": ((3, 8, 36, 3), True),
}


def picture(side):
    """A batch of one: coloured waves with some noise."""
    rows, columns, channels = np.ogrid[:side, :side, :3]
    waves = (rows * (channels + 1) + columns * rows // 64 * (3 - channels)) % 200
    return (waves + np.random.RandomState(0).randint(56, size=waves.shape)).astype(np.uint8)[None]


def sample(array):
    """A few of the array's elements, and its norm."""
    flat = np.asarray(array, np.float64).ravel()
    return flat[np.random.RandomState(0).randint(flat.size, size=48)], np.linalg.norm(flat)


def random_resnet(architecture):
    """Tensors with the names and shapes of a torchvision ResNet."""
    random = np.random.RandomState(0)  # unlike Generator's, its stream never changes
    noise = random.standard_normal(1 << 22).astype(np.float32)
    tensors = {}

    def add(conv, norm, inputs, outputs, size, gain=1.0):
        count = outputs * inputs * size * size
        weight = noise[random.randint(noise.size - count) :][:count] * (2 * outputs / count) ** 0.5
        tensors[f"{conv}.weight"] = weight.reshape(outputs, inputs, size, size)
        tensors[f"{norm}.num_batches_tracked"] = np.array(1)
        for name, centre in (("weight", gain), ("bias", 0), ("running_mean", 0), ("running_var", 1)):
            tensors[f"{norm}.{name}"] = random.uniform(centre - 0.1, centre + 0.1, outputs).astype(np.float32)

    blocks, bottleneck = RANDOM[architecture]
    add("conv1", "bn1", 3, inputs := 64, 7)
    for layer, (count, width) in enumerate(zip(blocks, (64, 128, 256, 512), strict=True), 1):
        shapes = (
            [(width, 1, 1), (width, 3, 1), (4 * width, 1, 0.2)]
            if bottleneck
            else [(width, 3, 1), (width, 3, 0.2)]
        )
        for block in (f"layer{layer}.{index}" for index in range(count)):
            if inputs != shapes[-1][0]:
                add(f"{block}.downsample.0", f"{block}.downsample.1", inputs, shapes[-1][0], 1)
            for n, (outputs, size, gain) in enumerate(shapes, 1):
                add(f"{block}.conv{n}", f"{block}.bn{n}", inputs, outputs, size, gain)
                inputs = outputs
    return tensors | {"fc.weight": np.zeros((10, inputs), np.float32), "fc.bias": np.zeros(10, np.float32)}


def write_sibling(folder):
    """A tiny random model built like the largest DINOv2, in two shards, for 12-pixel pictures."""
    dense = {f"attention.attention.{name}": (12, 12) for name in ("query", "key", "value")}
    dense |= {"attention.output.dense": (12, 12), "mlp.weights_in": (64, 12), "mlp.weights_out": (12, 32)}
    layers = {
        f"encoder.layer.0.{n}": shape for n, shape in (dense | {"norm1": (12,), "norm2": (12,)}).items()
    }
    layers |= {"layernorm": (12,), "embeddings.patch_embeddings.projection": (12, 3, 4, 4)}
    shapes = {f"{name}.weight": shape for name, shape in layers.items()}
    shapes |= {f"{name}.bias": shape[:1] for name, shape in layers.items()}
    shapes |= {f"encoder.layer.0.layer_scale{n}.lambda1": (12,) for n in (1, 2)}
    shapes |= {"embeddings.cls_token": (1, 1, 12), "embeddings.position_embeddings": (1, 26, 12)}
    shapes |= {"embeddings.mask_token": (1, 12)}
    random = np.random.RandomState(0)
    tensors = {name: random.normal(0, 0.5, shape).astype(np.float32) for name, shape in shapes.items()}
    shards = {name: f"model-0000{n % 2 + 1}-of-00002.safetensors" for n, name in enumerate(tensors)}
    for shard in set(shards.values()):
        save_file({name: tensors[name] for name in tensors if shards[name] == shard}, folder / shard)
    sizes = {"hidden_size": 12, "num_hidden_layers": 1, "num_attention_heads": 3, "mlp_ratio": 4}
    files = {
        "model.safetensors.index": {"metadata": {}, "weight_map": shards},
        "config": {"model_type": "dinov2", "image_size": 20, "patch_size": 4, "use_swiglu_ffn": True} | sizes,
        "preprocessor_config": {"size": {"shortest_edge": 14}, "crop_size": 12, "do_center_crop": True}
        | {"image_mean": [0.1, 0.2, 0.3], "image_std": [0.4, 0.5, 0.6], "resample": 3},
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return str(folder)
