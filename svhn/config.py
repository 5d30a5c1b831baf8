"""The settings of the SVHN task."""

from ml_collections import ConfigDict

from common import config as configs
from common.errors import UserError

KINDS = ("report", "crop", "photo")
VARIANTS = ("best", "second", "original")


def default_config() -> ConfigDict:
    config = configs.base_config("svhn", source="svhn")
    config.data.extra = True  # use the `extra` split, if the source has it
    config.data.folds = 0  # 0: the report's validation rule; k: validate on one of k folds
    config.data.fold = 0
    config.data.demo_size = 2000  # training photos in the `demo` source
    config.data.synthetic_share = 0.2  # of the training examples, drawn from the generator
    config.data.synthetic_pool = 8000  # how many generated photos there are to draw from

    configs.add_training(
        config, batch_size=96, epochs=50, name="muon", learning_rate=6e-3, schedule="linear", warmup=0.03,
        weight_decay=0.1,
    )  # fmt: skip
    config.average_decay = 0.99
    config.validations = 8  # spread evenly over the training

    config.max_digits = 5  # a longer number is flagged as `too_long`
    config.model = {
        "kind": "crop",
        "size": (32, 48),  # height and width that a crop is resized to
        "dropout": 0.1,
        "variant": "best",  # report: the row of its accuracy table
        "channels": (32, 48, 80, 112, 160),  # crop and photo: of the stem, three stages and the columns
        "depth": 1,  # crop and photo: residual blocks in each of the later stages
    }
    config.search = {  # photo only
        "channels": (16, 32, 56),  # of the detector, at strides 2, 4 and 8
        "max_pixels": 1_000_000,  # a larger photo is searched at this size
        "threshold": 2.0,  # the evidence below which a photo has no number
    }
    return config


def scale_up(config: ConfigDict, variant: str) -> None:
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


def check(config: ConfigDict) -> None:
    data, model = config.data, config.model
    configs.require_choice(config, "model.kind", KINDS)
    configs.require_choice(config, "model.variant", VARIANTS if model.kind == "report" else VARIANTS[:1])
    for key in ("max_digits", "validations", "data.demo_size", "data.synthetic_pool", "model.depth"):
        configs.require(config, key, config[key] > 0, "above 0")
    for key, count in (("model.size", 2), ("model.channels", 5), ("search.channels", 3)):
        holds = len(config[key]) == count and all(isinstance(n, int) and n > 0 for n in config[key])
        configs.require(config, key, holds, f"{count} whole numbers above 0")
    configs.require(config, "data.folds", data.folds == 0 or data.folds > 1, "0, or at least 2")
    configs.require(config, "data.fold", 0 <= data.fold < max(data.folds, 1), "from 0 to data.folds - 1")
    configs.require(config, "data.synthetic_share", 0 <= data.synthetic_share < 1, "at least 0 and below 1")
    configs.require(config, "search.max_pixels", config.search.max_pixels >= 10_000, "at least 10000")
    if model.kind == "report":
        configs.require(config, "model.size", model.size == (50, 50), "(50, 50) for the report's network")
    else:  # a column is 4 pixels wide, and equal digits need a blank column between them
        configs.require(config, "model.size", model.size[0] >= 8, "at least 8 high")
        width = 8 * (config.max_digits + 1)
        configs.require(config, "model.size", model.size[1] >= width, f"{width} wide for config.max_digits")
