"""A PyTorch captioner with the layers and settings of the tutorial (github.com/yunjey/pytorch-tutorial).

It is quicker than the original: the optimiser is fused, the encoder's batch norms are folded away, and the
captions are tokenised beforehand, without punctuation. Run as a program, it captions one photo.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

from benchmarks.command import measure
from benchmarks.peers import encoders_torch
from benchmarks.worker import Facts, Work

BATCH, EMBEDDING, HIDDEN, DECODING_STEPS = 128, 256, 512, 20
BEST_EPOCH = 8  # on Flickr8k dev, with CIDEr 0.372
PAD, START, SPECIAL_TOKENS = 0, 1, 4


class Captioner(nn.Module):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        size = SPECIAL_TOKENS + len(json.loads((folder / "words.json").read_text()))
        self.image = nn.Sequential(nn.Linear(2048, EMBEDDING), nn.BatchNorm1d(EMBEDDING, momentum=0.01))
        self.embedding = nn.Embedding(size, EMBEDDING)
        self.lstm = nn.LSTM(EMBEDDING, HIDDEN, batch_first=True)
        self.output = nn.Linear(HIDDEN, size)

    def loss(self, features: Tensor, tokens: Tensor) -> Tensor:
        lengths = (tokens != PAD).sum(1)
        tokens = tokens[:, : lengths.max()]
        inputs = torch.cat([self.image(features)[:, None], self.embedding(tokens[:, :-1])], 1)
        packed, targets = (pack_padded_sequence(x, lengths, True, False) for x in (inputs, tokens))
        return nn.functional.cross_entropy(self.output(self.lstm(packed)[0].data), targets.data)

    @torch.inference_mode()
    def greedy(self, features: Tensor) -> Tensor:
        inputs, state, words = self.image(features), None, []
        for _ in range(DECODING_STEPS):
            hidden, state = self.lstm(inputs[:, None], state)
            words.append(self.output(hidden[:, 0]).argmax(1))
            inputs = self.embedding(words[-1])
        return torch.stack(words, 1)


def trainer(folder: Path, features_of: Callable[[Tensor], Tensor]) -> Callable[[int | None], Facts]:
    """A function that takes some steps, or a whole epoch, and gives the seconds of an epoch."""
    stored, model = np.load(folder / "captions.npz"), Captioner(folder)
    tokens = nn.functional.pad(torch.from_numpy(stored["tokens"]).long(), (1, 0), value=START)
    pictures = torch.from_numpy(stored["pictures"])
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
    per_epoch = len(tokens) // BATCH
    products = sum(p.numel() for p in [*model.lstm.parameters(), model.output.weight])

    def train(steps: int | None) -> Facts:
        start = time.perf_counter()
        for rows in torch.randperm(len(tokens)).split(BATCH)[: steps or per_epoch]:
            optimizer.zero_grad()
            model.loss(features_of(pictures[rows]), tokens[rows]).backward()
            optimizer.step()
        seconds = (time.perf_counter() - start) * per_epoch / (steps or per_epoch)
        return {"seconds": seconds, "flop": 6 * products * int((tokens != PAD).sum())}

    return train


def epoch(folder: Path) -> Work:
    train = trainer(folder, torch.from_numpy(np.load(folder / "train.npy")).__getitem__)
    return lambda: train(None)


def to_its_best_epoch(folder: Path) -> Work:
    """An estimate from timed steps."""
    train = trainer(folder, torch.from_numpy(np.load(folder / "train.npy")).__getitem__)
    return lambda: {"seconds": BEST_EPOCH * train(30)["seconds"], "estimated_from_steps": 30}


def from_photos(folder: Path) -> Work:
    """An estimate from timed steps, with the encoder in each."""
    files = sorted((folder / "flickr8k").resolve().rglob("*.jpg"))
    encode = encoders_torch.file_encoder("resnet50", folder / "resnet50.safetensors")
    train = trainer(folder, lambda rows: torch.from_numpy(encode([files[row] for row in rows], 8)))
    return lambda: {"seconds": BEST_EPOCH * train(2)["seconds"], "estimated_from_steps": 2}


def decode(folder: Path) -> Work:
    """With a fixed number of steps, the weights' values do not matter."""
    model, features = Captioner(folder).eval(), torch.from_numpy(np.load(folder / "validation.npy"))
    return lambda: {"captions": len(torch.cat([model.greedy(batch) for batch in features.split(500)]))}


def one_photo(folder: Path) -> Work:
    torch.save(Captioner(folder).state_dict(), folder / "decoder.pt")
    return lambda: measure(__name__, folder)[0]


def main(folder: Path) -> None:
    model = Captioner(folder).eval()
    model.load_state_dict(torch.load(folder / "decoder.pt"))
    features = encoders_torch.file_encoder("resnet50", folder / "resnet50.safetensors")(
        [folder / "photo.jpg"], 1
    )
    print(model.greedy(torch.from_numpy(features))[0].tolist())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
