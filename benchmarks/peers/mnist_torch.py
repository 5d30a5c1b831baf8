"""The usual two-convolution PyTorch network, timed until it reaches 99% on the test pictures.

Its layers and settings are those of the MNIST example in pytorch/examples. Unlike that example, it keeps
the pictures in memory as one tensor and runs channels-last, both of which make it faster.
"""

import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from benchmarks.worker import Facts, Work

GOAL = 0.99
EPOCHS = 14
BATCH_SIZE = 64


def train(folder: Path) -> Work:
    return partial(_train, dict(np.load(folder / "digits.npz")))


def _train(arrays: dict[str, np.ndarray]) -> Facts:
    torch.manual_seed(1)
    data = {name: torch.from_numpy(array) for name, array in arrays.items()}
    train, test = ((data[name][:, None] / 255 - 0.1307) / 0.3081 for name in ("train", "test"))
    labels = data["train_labels"].long()
    convolutions = [nn.Conv2d(1, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2)]
    head = [
        nn.Dropout(0.25),
        nn.Flatten(),
        nn.Linear(9216, 128),
        nn.ReLU(),
        nn.Dropout(0.5),
        nn.Linear(128, 10),
    ]
    model = nn.Sequential(*convolutions, *head).to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adadelta(model.parameters(), lr=1.0)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, step_size=1, gamma=0.7)
    seconds, accuracies = 0.0, []
    while len(accuracies) < EPOCHS and max(accuracies, default=0) < GOAL:
        start = time.perf_counter()
        model.train()
        for rows in torch.randperm(len(train)).split(BATCH_SIZE):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(train[rows]), labels[rows]).backward()
            optimizer.step()
        schedule.step()
        seconds += time.perf_counter() - start
        model.eval()
        with torch.no_grad():
            read = torch.cat([model(batch).argmax(1) for batch in test.split(250)])
        accuracies.append(int((read == data["test_labels"]).sum()) / len(test))
    return {"seconds": seconds, "accuracy": accuracies[-1], "epochs": len(accuracies)}
