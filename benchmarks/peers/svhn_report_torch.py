"""The SVHN report's network in PyTorch."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.worker import Facts, Work

DROPOUT = 0.0625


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


def steps(folder: Path, norm: str) -> Work:
    data = np.load(folder / "batches.npz")
    crops = torch.from_numpy(data["crops"]).float()[:, :, None]
    crops = (crops - crops.mean()) / crops.std()
    labels = torch.from_numpy(np.dstack([data["length"], data["digits"]])).long()
    network = Network(own_norm=norm == "own").to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adagrad(network.parameters(), 0.05, initial_accumulator_value=0.1, fused=True)

    def work() -> Facts:
        for batch, targets in zip(crops, labels, strict=True):
            outputs = network(batch.contiguous(memory_format=torch.channels_last))
            optimizer.zero_grad()
            sum(map(functional.cross_entropy, outputs, targets.T)).backward()
            optimizer.step()
        return {"parameters": sum(p.numel() for p in network.parameters())}

    return work
