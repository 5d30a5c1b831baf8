"""A seven-convolution reader of SVHN's box crops in PyTorch, with heads for the length and each digit."""

import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.worker import Facts, Work

CHANNELS = (3, 24, 48, 48, 96, 96, 160, 160)
BATCH, EPOCHS, HEADS, CLASSES = 64, 25, 6, 11


class Reader(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.trunk = nn.Sequential()
        for index, (inputs, outputs) in enumerate(pairwise(CHANNELS)):
            convolution = nn.Conv2d(inputs, outputs, 3, 1 + index % 2, 1, bias=False)
            self.trunk.extend([convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)])
        self.heads = nn.Sequential(
            nn.Flatten(), nn.Dropout(0.2), nn.Linear(6 * CHANNELS[-1], CLASSES * HEADS)
        )

    def forward(self, crops: Tensor) -> Tensor:
        columns = self.trunk(crops.contiguous(memory_format=torch.channels_last)).mean(2)
        return self.heads(columns).unflatten(1, (CLASSES, HEADS))


def warp(crops: Tensor, size: tuple[int, int]) -> Tensor:
    spread = torch.tensor([[0.15, 0.15, 0.12], [0.1, 0.15, 0.12]])
    warps = torch.eye(2, 3) + spread * (2 * torch.rand(len(crops), 2, 3) - 1)
    grid = functional.affine_grid(warps, [*crops.shape[:2], *size], align_corners=False)
    return functional.grid_sample(crops, grid, padding_mode="border", align_corners=False)


def augment(crops: Tensor) -> Tensor:
    crops = warp(crops, (32, 48))
    return crops[:, torch.randperm(3)] * torch.randn(len(crops), 1, 1, 1).sign()


def load(folder: Path, split: str) -> tuple[Tensor, Tensor]:
    stored = np.load(folder / f"{split}.npz")
    crops = torch.from_numpy(stored["crops"]).permute(0, 3, 1, 2).float()
    deviation, mean = torch.std_mean(crops, (1, 2, 3), keepdim=True)
    return (crops - mean) / (deviation + 1e-3), torch.from_numpy(stored["labels"]).long()


def train(folder: Path) -> Work:
    crops, labels = load(folder, "train")
    steps = len(crops) // BATCH

    def work() -> Facts:
        torch.manual_seed(0)
        start, model = time.perf_counter(), Reader().to(memory_format=torch.channels_last)
        optimizer = torch.optim.AdamW(model.parameters(), fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, EPOCHS * steps)
        for _ in range(EPOCHS):
            for rows in torch.randperm(len(crops)).split(BATCH)[:steps]:
                optimizer.zero_grad()
                logits = model(augment(crops[rows]))
                functional.cross_entropy(logits, labels[rows], label_smoothing=0.05).backward()
                optimizer.step()
                schedule.step()
        facts = {"seconds": time.perf_counter() - start}
        with torch.inference_mode():
            for split in ("validation", "test"):
                unseen, truth = load(folder, split)
                facts[split] = (model.eval()(unseen).argmax(1) == truth)[:, 1:].all(1).float().mean().item()
        return facts

    return work
