"""The network of svhn_crop.py in PyTorch, with its loss, optimiser and weight average.

Its crops are only warped. Ours are also bent, retoned, blurred and partly hidden within the timed step.
"""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.peers.svhn_seven_torch import warp
from benchmarks.worker import Facts, Work

BLANK, COLUMNS = 10, 12


def unit(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def mix(inputs: int) -> nn.Module:
    return nn.Sequential(nn.Flatten(0, 1), nn.Linear(inputs, 160, False), nn.BatchNorm1d(160), nn.ReLU(True))


class Reader(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(unit(1, 32, 4, 2), unit(32, 48), unit(48, 80, stride=2))
        self.middle = nn.Sequential(unit(80, 80), unit(80, 80))
        self.widen, self.coarse = unit(80, 112), unit(112, 112)
        self.mixes = nn.ModuleList([mix(4 * 112), mix(3 * 160), mix(3 * 160)])
        self.drop, self.classify = nn.Dropout(0.1), nn.Linear(160, BLANK + 1)

    def forward(self, crops: Tensor) -> Tensor:
        x = self.stem(crops.contiguous(memory_format=torch.channels_last))
        x = self.widen(functional.avg_pool2d(x + self.middle(x), (2, 1), divisor_override=1))
        x = (x + self.coarse(x)).permute(0, 3, 2, 1).flatten(2)
        x = self.mixes[0](self.drop(x)).unflatten(0, (-1, COLUMNS))
        for reach in (1, 2):
            padded = functional.pad(x, (0, 0, reach, reach))
            beside = torch.cat([padded[:, : -2 * reach], x, padded[:, 2 * reach :]], -1)
            x = x + self.mixes[reach](beside).view_as(x)
        return self.classify(self.drop(x))


def steps(folder: Path) -> Work:
    stored, model = np.load(folder / "batches.npz"), Reader().to(memory_format=torch.channels_last)
    pictures, digits = torch.from_numpy(stored["surroundings"]), torch.from_numpy(stored["digits"]).long()

    def rows_of(kernel: Tensor) -> Tensor:
        return (kernel.permute(0, 2, 3, 1) if kernel.ndim == 4 else kernel).view(len(kernel), -1)

    # PyTorch's Muon takes only matrices, so it gets views of the kernels.
    matrices = {kernel: rows_of(kernel.detach()) for kernel in model.parameters() if kernel.ndim > 1}
    muon = torch.optim.Muon(matrices.values(), 6e-3, adjust_lr_fn="match_rms_adamw")
    adam = torch.optim.Adam([p for p in model.parameters() if p.ndim == 1], 6e-3, fused=True)
    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.99))

    def backward(surroundings: Tensor, targets: Tensor) -> None:
        crops = warp(surroundings[:, None].float(), (32, 48))
        deviation, mean = torch.std_mean(crops, (2, 3), keepdim=True)
        scores = model((crops - mean) / (deviation + 2)).log_softmax(-1).transpose(0, 1)
        lengths = torch.full((len(crops),), COLUMNS), (targets != BLANK).sum(1)
        model.zero_grad()
        functional.ctc_loss(scores, targets, *lengths, blank=BLANK, zero_infinity=True).backward()

    with FlopCounterMode(display=False) as counter:
        backward(pictures[0], digits[0])

    def work() -> Facts:
        for batch in zip(pictures, digits, strict=True):
            backward(*batch)
            for kernel, matrix in matrices.items():
                matrix.grad = rows_of(kernel.grad)
            muon.step()
            adam.step()
            average.update_parameters(model)
        parameters = sum(p.numel() for p in model.parameters())
        return {"parameters": parameters, "flop": len(pictures) * counter.get_total_flops()}

    return work
