"""The SVHN report's network in PyTorch. Prints its training speed on the crops in an .npz file."""

import json
import sys
import time

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from common.allocator import reuse_freed_memory

BATCH, DROPOUT, WARM_UP = 64, 0.0625, 5


class MatrixNorm(nn.Module):
    """Local response normalisation as a matrix product: several times faster than PyTorch's own layer."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        channel = torch.arange(channels)
        self.window = ((channel[:, None] - channel).abs() <= 5) * (0.001 / 9)

    def forward(self, x: Tensor) -> Tensor:
        x = x.permute(0, 2, 3, 1)
        root = torch.rsqrt(1 + x.square() @ self.window)
        return (x * root * root.sqrt()).permute(0, 3, 1, 2)


class Network(nn.Module):
    def __init__(self, own_norm: bool) -> None:
        super().__init__()

        def norm(channels: int) -> nn.Module:  # PyTorch divides alpha by the window
            return nn.LocalResponseNorm(11, 11 * 0.001 / 9, 0.75, 1.0) if own_norm else MatrixNorm(channels)

        pool, relu, drop = nn.MaxPool2d(2), nn.ReLU(inplace=True), nn.Dropout(DROPOUT)
        self.trunk = nn.Sequential(
            *(nn.Conv2d(1, 16, 3), pool, relu, norm(16), drop),
            *(nn.Conv2d(16, 32, 1), relu, norm(32), pool, drop),
            *(nn.Conv2d(32, 64, 5), pool, relu, norm(64), drop),
            *(nn.Conv2d(64, 128, 4), relu, norm(128), drop, nn.Flatten()),
        )
        self.heads = nn.ModuleList(
            nn.Sequential(nn.Linear(128, 16), relu, drop, nn.Linear(16, classes))
            for classes in (7, *[11] * 5)
        )

    def forward(self, crops: Tensor) -> list[Tensor]:
        features = self.trunk(crops)
        return [head(features) for head in self.heads]


def examples_per_second(network: Network, crops: Tensor, labels: Tensor, steps: int) -> float:
    network = network.to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adagrad(network.parameters(), 0.05, initial_accumulator_value=0.1, fused=True)
    for step in range(WARM_UP + steps):
        if step == WARM_UP:
            start = time.perf_counter()
        rows = torch.randint(len(crops), (BATCH,))
        outputs = network(crops[rows].contiguous(memory_format=torch.channels_last))
        loss = sum(map(functional.cross_entropy, outputs, labels[rows].T))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return steps * BATCH / (time.perf_counter() - start)


def main() -> None:
    reuse_freed_memory()  # as our commands do
    data, steps = np.load(sys.argv[1]), int(sys.argv[2])
    crops = torch.from_numpy(data["crops"]).float()[:, None]
    crops = (crops - crops.mean()) / crops.std()
    labels = torch.from_numpy(np.column_stack([data["length"], data["digits"]])).long()
    speeds = {
        "pytorch": examples_per_second(Network(own_norm=True), crops, labels, steps // 3),
        "pytorch_tuned": examples_per_second(Network(own_norm=False), crops, labels, steps),
    }
    print(json.dumps({"parameters": sum(p.numel() for p in Network(True).parameters()), "speeds": speeds}))


if __name__ == "__main__":
    main()
