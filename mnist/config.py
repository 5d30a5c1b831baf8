"""The settings of the MNIST task. Each method has a section of its own, named after it."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from common.config import shared
from common.config.fields import (
    Count,
    Incidental,
    Location,
    Must,
    NonNegative,
    Positive,
    Section,
    Share,
    at_least,
)
from common.config.shared import Optimizer

if TYPE_CHECKING:
    from ml_collections import ConfigDict

READY = Path(__file__).parent / "ready"
NOT_EMPTY = Must("a list that is not empty", bool)
Sizes = Annotated[tuple[Count, ...], NOT_EMPTY]
Lambdas = Annotated[tuple[NonNegative, ...], NOT_EMPTY]


def powers_of_ten(first: int, last: int, per_decade: int) -> tuple[float, ...]:
    exponents = range(first * per_decade, last * per_decade + 1)
    return tuple(float(f"{10 ** (exponent / per_decade):.2g}") for exponent in exponents)


class Data(shared.Data):
    source: Annotated[str, Location(("mnist", "demo"))] = "mnist"
    # Pictures to learn from, those held out for validation included.
    train_size: Annotated[int, Must("0, for all pictures, or at least 3", lambda n: n == 0 or n >= 3)] = 0


class Ridge(Section):
    lambdas: Lambdas = (0.0, *powers_of_ten(-2, 6, per_decade=6))


class Svm(Section):
    costs: Annotated[tuple[Positive, ...], NOT_EMPTY] = powers_of_ten(-3, 1, per_decade=1)  # the path of C
    cost: NonNegative = 1.0  # the final model's C, here the report's; 0 takes the best of the path
    max_steps: Count = 100


class Kernel(Section):
    features: Count = 2000
    gamma: Positive = 0.15  # relative to the variance of the data
    deskew: bool = True
    lambdas: Lambdas = powers_of_ten(-4, 1, per_decade=2)


class LayerSearch(Section):
    """Given candidates, cross-validation on subsets of these sizes chooses the MLP's layers."""

    candidates: tuple[Sizes, ...] = ()
    subsets: Sizes = (1000, 2000, 3000)
    folds: Annotated[int, at_least(2)] = 5
    epochs: Positive = 10.0


class Mlp(Section):
    hidden: Sizes = (546, 210, 126)
    search: LayerSearch = LayerSearch()


class Cnn(Section):
    stages: Annotated[tuple[Sizes, ...], NOT_EMPTY] = ((32, 32), (64, 64), (96,))


class Photo(Section):
    width: Annotated[int, at_least(2)] = 32  # the channels of the first layers
    drawn: Annotated[int, at_least(10)] = 30_000  # digits by a simulated pen, in forms that MNIST lacks


class Settings(shared.Settings):
    task: str = "mnist"
    name: Annotated[str, Incidental()] = "mnist"
    method: str = ""
    data: Data = Data()

    @classmethod
    def defaults_for(cls, values: Mapping[str, Any]) -> Any:
        return METHODS.get(str(values.get("method")), Settings)()

    def checked(self) -> Self:
        is_set_up = type(self) is METHODS.get(self.method)
        self.require("method", is_set_up, "left as it is: each method has its own configs/mnist_*.py")
        return super().checked()


class RidgeSettings(Settings):
    method: str = "ridge"
    ridge: Ridge = Ridge()


class SvmSettings(Settings):
    method: str = "svm"
    svm: Svm = Svm()


class KernelSettings(Settings):
    method: str = "kernel"
    kernel: Kernel = Kernel()


class NetworkSettings(Settings, shared.LoopSettings):
    """Of the methods that use the training loop. The others are solved exactly."""

    label_smoothing: Share = 0.1


class MlpSettings(NetworkSettings):
    method: str = "mlp"
    batch_size: Count = 256
    epochs: Positive = 12.0
    optimizer: Optimizer = Optimizer(learning_rate=3e-3, schedule="linear", weight_decay=0.05)
    distortion: NonNegative = 0.0  # the strength of random warps
    mlp: Mlp = Mlp()


class CnnSettings(NetworkSettings):
    method: str = "cnn"
    epochs: Positive = 14.0
    optimizer: Optimizer = Optimizer(name="muon", learning_rate=8e-3, schedule="linear", weight_decay=0.1)
    distortion: NonNegative = 1.0
    cnn: Cnn = Cnn()


class PhotoSettings(NetworkSettings):
    method: str = "photo"
    init_from: Annotated[str, Location(("ready",))] = ""  # a run or a model to fine-tune
    batch_size: Count = 40  # whole pictures, each with four close-ups of other scenes
    epochs: Positive = 6.0
    optimizer: Optimizer = Optimizer(
        name="muon", learning_rate=5e-3, schedule="linear", warmup=0.03, weight_decay=0.08
    )
    label_smoothing: Share = 0.01
    photo: Photo = Photo()


METHODS: Mapping[str, type[Settings]] = {
    kind.method: kind
    for kind in (RidgeSettings, SvmSettings, KernelSettings, MlpSettings, CnnSettings, PhotoSettings)
}


def default_config(method: str = "") -> "ConfigDict":
    """The settings that all methods have, and those of `method`."""
    return Settings.defaults_for({"method": method}).to_config()
