"""The settings of the SVHN task."""

from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from common.config import shared
from common.config.fields import (
    Count,
    Incidental,
    Location,
    Must,
    Natural,
    Positive,
    Section,
    Share,
    at_least,
)
from common.config.shared import Optimizer
from common.errors import UserError

if TYPE_CHECKING:
    from ml_collections import ConfigDict

USUAL_DIGITS = 5  # the report's limit


class Data(shared.Data):
    source: Annotated[str, Location(("svhn", "demo"))] = "svhn"
    extra: bool = True  # use the `extra` split, if the source has it
    # 0: the report's validation rule; k: validate on one of k folds
    folds: Annotated[int, Must("0, or at least 2", lambda folds: folds == 0 or folds > 1)] = 0
    fold: Natural = 0
    demo_size: Count = 2000  # training photos in the `demo` source
    synthetic_share: Share = 0.2  # of the training examples, drawn from the generator
    synthetic_pool: Count = 8000  # how many generated photos there are to draw from


class Model(Section):
    kind: Literal["report", "crop", "photo"] = "crop"
    size: tuple[Count, Count] = (32, 48)  # height and width that a crop is resized to
    dropout: Share = 0.1
    variant: Literal["best", "second", "original"] = "best"  # report: the row of its accuracy table
    # crop and photo: of the stem, three stages and the columns
    channels: tuple[Count, Count, Count, Count, Count] = (32, 48, 80, 112, 160)
    depth: Count = 1  # crop and photo: residual blocks in each of the later stages


class Search(Section):
    """Of the photo model."""

    channels: tuple[Count, Count, Count] = (16, 32, 56)  # of the detector, at strides 2, 4 and 8
    max_pixels: Annotated[int, at_least(10_000)] = 1_000_000  # a larger photo is searched at this size
    threshold: float = 2.0  # the evidence below which a photo has no number


class Settings(shared.LoopSettings):
    USUAL_TERMS: ClassVar[str] = f"{shared.Settings.USUAL_TERMS} SVHN is for non-commercial use only."

    task: str = "svhn"
    name: Annotated[str, Incidental()] = "svhn"
    data: Data = Data()
    batch_size: Count = 96
    epochs: Positive = 50.0
    optimizer: Optimizer = Optimizer(
        name="muon", learning_rate=6e-3, schedule="linear", warmup=0.03, weight_decay=0.1
    )
    average_decay: Share = 0.99
    validations: Count = 8  # spread evenly over the training
    # A longer number is flagged as `too_long`. 0: five, or more if the training numbers have more.
    max_digits: Natural = 0
    init_from: Annotated[str, Location()] = ""  # a run or a model to fine-tune
    model: Model = Model()
    search: Search = Search()

    @property
    def digit_limit(self) -> int:
        return self.max_digits or USUAL_DIGITS

    def with_room_for(self, digits: int) -> Self:
        """With a limit of this many digits, and a crop that is wide enough for them."""
        height, width = self.model.size
        if self.model.kind != "report" and digits > USUAL_DIGITS:
            # The photo model's crop also has room beside the number.
            width = max(width, _narrowest_crop(digits + (self.model.kind == "photo")))
        return self.updated({"max_digits": digits, "model.size": (height, width)})

    def checked(self) -> Self:
        super().checked()
        data, model = self.data, self.model
        self.require("data.fold", data.fold < max(data.folds, 1), "from 0 to data.folds - 1")
        if model.kind == "report":
            self.require("model.size", model.size == (50, 50), "(50, 50) for the report's network")
        else:
            self.require("model.variant", model.variant == "best", "best, except for the report's network")
            self.require("model.size", model.size[0] >= 8, "at least 8 high")
            width = _narrowest_crop(self.digit_limit)
            self.require("model.size", model.size[1] >= width, f"{width} wide for config.max_digits")
        return self


def _narrowest_crop(digits: int) -> int:
    """A column is 4 pixels wide, and equal digits need a blank column between them."""
    return 8 * (digits + 1)


def default_config() -> "ConfigDict":
    return Settings().to_config()


def scale_up(config: "ConfigDict", variant: str) -> None:
    """The variant `large`: for a GPU and all 235,000 training photos."""
    if variant != "large":
        raise UserError(f"There is no variant {variant!r}. Use 'large' or, with svhn_crop.py, 'short'.")
    config.model.size = tuple(side * 3 // 2 // 8 * 8 for side in config.model.size)
    config.model.channels = (64, 128, 256, 384, 512)
    config.model.depth = 3
    config.search.channels = (32, 64, 128)
    config.data.synthetic_share = 0.05
    config.data.synthetic_pool = 50_000
    config.batch_size = 512
    config.epochs = 60.0
    config.optimizer.learning_rate = 3e-3
    config.average_decay = 0.999
    config.validations = 20
