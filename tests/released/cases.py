"""The tiny runs that the released code writes. Paths are relative to the folder that holds them all."""

from typing import NamedTuple

COMMIT = "bcf3305"


class Case(NamedTuple):
    task: str
    file: str
    settings: dict[str, object]
    stops: tuple[int, ...] = ()  # the steps at which it is interrupted; a solver has none

    def overrides(self, home):
        settings = {"data.source": "demo", "log.every_steps": 2, **self.settings}
        settings |= {"log.checkpoint_steps": self.stops[0]} if self.stops else {}
        return {key: str(value).format(home=home) for key, value in settings.items()}


SCENES = {"data.demo_scenes": 64, "batch_size": 16}
TUNING = {"init_from": "{home}/finished/learning_encoder", "batch_size": 16}
# No number is too long: the released scores counted `too_long` as a right reading.
NUMBERS = {"data.source": "{home}/numbers", "data.synthetic_pool": 16, "batch_size": 8}
NUMBERS |= {"epochs": 2, "validations": 2}
COLUMNS = NUMBERS | {"model.channels": "4,8,8,8,16"}

CASES = {
    "learning_encoder": Case("captioning", "demo.py", SCENES | {"epochs": 8}, (24,)),
    "lstm": Case(
        "captioning",
        "attn.py",
        SCENES
        | {"encoder.name": "tiny", "encoder.train": True, "model.embedding": 16, "model.hidden": 32}
        | {"data.buckets": 2, "epochs": 4, "optimizer.learning_rate": 0.01},
        (12,),
    ),
    "frozen_encoder": Case(
        "captioning",
        "fine_tune.py",
        SCENES | TUNING | {"epochs": 2, "self_critical.epochs": 2, "self_critical.batch_size": 16},
        (6, 12),  # one in each phase
    ),
    "report": Case("svhn", "svhn_report.py", NUMBERS, (4,)),
    "crop": Case("svhn", "svhn_crop.py", COLUMNS, (4,)),
    "photo": Case(
        "svhn",
        "svhn_photo.py",
        COLUMNS | {"search.channels": "4,4,8", "search.threshold": -99, "optimizer.learning_rate": 1e-3},
        (4,),
    ),
    "kernel": Case("mnist", "mnist_kernel.py", {"data.train_size": 300, "kernel.features": 100}),
    "cnn": Case(
        "mnist", "mnist_cnn.py", {"data.train_size": 300, "cnn.stages": "[[4],[8]]", "epochs": 6}, (4,)
    ),
}
# Their sources hold brighter, mirrored and cropped copies, which the released code splits apart.
OWN_DATA = {
    "own_photos": Case("captioning", "fine_tune.py", TUNING | {"data.source": "{home}/album", "epochs": 2}),
    "own_digits": Case("mnist", "mnist_ridge.py", {"data.source": "{home}/drawings"}),
}
