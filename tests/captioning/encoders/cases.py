"""The inputs that the tests and record.py share. Needs only NumPy."""

from pathlib import Path

import numpy as np

RECORDED = Path(__file__).with_name("recorded.json")
PRETRAINED = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.tv_in1k",
    "vgg16": "timm/vgg16.tv_in1k",
    "siglip": "google/siglip-base-patch16-224",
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
