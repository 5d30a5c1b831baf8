"""The default settings: the report's ResNet + LSTM model on COCO."""

import math
from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from common.config import shared
from common.config.fields import (
    Count,
    Incidental,
    Location,
    Must,
    Natural,
    NonNegative,
    Options,
    Positive,
    Section,
    Share,
    at_least,
)
from common.config.shared import Optimizer

if TYPE_CHECKING:
    from ml_collections import ConfigDict

READY, READY_FOLDER = "ready", Path(__file__).with_name("ready")  # the captioner that comes with the package


class Data(shared.Data):
    source: Annotated[str, Location(("coco", "flickr8k", "demo"))] = "coco"
    coco_splits: Literal["report", "karpathy"] = "report"
    demo_scenes: Count = 320  # training scenes of the `demo` source
    min_count: Count = 5  # rarer words are unknown
    max_words: Natural = 0  # 0: the report's 20 on published data, and the longest caption of your own
    captions_per_picture: Natural = 0  # above 0, batches are of pictures, with up to this many captions each
    sentences: bool = False  # SmolVLM learns each caption with a capital and a full stop, not as it is
    # Above 0, a run uses no more than this many pictures of each split.
    limit: Annotated[int, Must("0, or at least 2", lambda n: n == 0 or n >= 2)] = 0
    buckets: Count = 4  # batches are padded to this many different lengths


class Encoder(Section):
    name: str = "resnet50"  # or your own module:Class
    options: Options = field(default_factory=dict)  # arguments of its class
    weights: Annotated[str, Location()] = ""  # a hub name or a path; empty for the encoder's usual weights
    revision: Annotated[str, Incidental()] = ""  # of the hub's repository; a run records the one that it used
    grid: Natural = 0  # regions along each side, for spatial attention
    views: Natural = 2  # random crops and flips of each training picture; 0 for the plain picture
    view_seed: Natural = 0
    cache: bool = True  # False: a fresh crop through the encoder at every step, as in the report
    train: bool = False  # True: the encoder learns too, which bypasses the cache
    learning_rate: Positive = 1e-5


class Model(Section):
    """A decoder gets those of these settings that its class has as fields."""

    decoder: str = "recurrent"  # or "transformer", "smolvlm", or your own module:Class
    options: Options = field(default_factory=dict)  # further arguments of its class
    cell: Literal["lstm", "gru"] = "lstm"
    attention: Literal["none", "channel", "spatial"] = "none"  # the report's is over channels
    image: Literal["first_input", "every_step"] = "first_input"
    embedding: Count = 256
    hidden: Count = 512
    layers: Count = 2  # of the Transformer
    heads: Count = 4
    rank: Count = 8  # of SmolVLM's adapters
    dropout: Share = 0.0
    tie_embeddings: bool = False


class SelfCritical(Section):
    """A second phase, which maximises CIDEr-D."""

    epochs: NonNegative = 0.0
    batch_size: Count = 32  # pictures
    samples: Annotated[int, at_least(2)] = 5  # captions for each picture
    optimizer: Optimizer = Optimizer(learning_rate=5e-5, schedule="linear", warmup=0.05, clip_norm=1.0)


class Settings(shared.LoopSettings):
    PHASES: ClassVar[tuple[str, ...]] = ("", "self_critical.")

    task: str = "captioning"
    name: Annotated[str, Incidental()] = "captioning"
    data: Data = Data()
    # With `init_from`, 0 means as many as suit that model.
    epochs: Annotated[float, Must("above 0, or 0 when fine-tuning", lambda n: 0 <= n < math.inf)] = 10.0
    optimizer: Optimizer = Optimizer(name="rmsprop")
    # At the report's constant learning rate, the raw weights' CIDEr swings widely from epoch to epoch.
    average_decay: Share = 0.995
    label_smoothing: Share = 0.0
    init_from: Annotated[str, Location((READY,))] = ""  # a run or a model to fine-tune
    rehearsal: NonNegative = 3.0  # how firmly a fine-tuned adapter keeps its captions of other subjects
    # A caption never has a phrase of this many words twice; 0 allows it. It leaves the training steps alone.
    no_repeat_ngram: Annotated[Natural, Incidental()] = 0
    encoder: Encoder = Encoder()
    model: Model = Model()
    self_critical: SelfCritical = SelfCritical()

    @property
    def is_adapter(self) -> bool:
        """Whether the model is a small addition to a frozen vision-language model."""
        return self.model.decoder == "smolvlm"

    def checked(self) -> Self:
        super().checked()
        self.require("epochs", bool(self.epochs or self.init_from), "above 0")
        if self.is_adapter:
            self.require("encoder.name", self.encoder.name == "smolvlm", "smolvlm, as the decoder is")
            self.require("encoder.train", not self.encoder.train, "False, as only SmolVLM's adapters learn")
        divides = self.model.decoder != "transformer" or self.model.embedding % self.model.heads == 0
        self.require("model.heads", divides, f"a divisor of config.model.embedding, {self.model.embedding}")
        return self


def default_config() -> "ConfigDict":
    return Settings().to_config()


def region_attention_config() -> "ConfigDict":
    """The recipe beyond the report: attention over regions, regularisation, and a self-critical phase."""
    config = default_config()
    config.encoder.grid = 5
    config.model.update(
        cell="gru", attention="spatial", image="every_step", hidden=384, dropout=0.3, tie_embeddings=True
    )
    config.label_smoothing = 0.1
    config.no_repeat_ngram = 3
    config.epochs = 7
    config.optimizer.update(
        name="muon", learning_rate=3e-3, schedule="linear", weight_decay=0.1, clip_norm=1.0
    )
    config.average_decay = 0.0  # the schedule ends at zero, which settles the weights as well
    config.self_critical.epochs = 4
    return config
