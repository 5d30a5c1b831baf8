"""A short run of each task, with batch norm, random masks or warps, and splits that no batch divides."""

import pkgutil

from common import config as configs

# Adam would turn the rounding of a gradient near zero into a whole step.
SHARED = {
    "data.source": "demo",
    "batch_size": 16,
    "optimizer.name": "sgd",
    "optimizer.learning_rate": 0.01,
    "optimizer.schedule": "constant",
    "log.every_steps": 2,
}
CASES = {
    "captioning": {
        "data.demo_scenes": 104,
        "data.max_words": 3,  # further on, a barely trained model's words are ties, which rounding decides
        "epochs": 1,
        "model.dropout": 0.2,
        "model.image": "every_step",
        "self_critical.epochs": 0.2,
        "self_critical.batch_size": 8,
    },
    "svhn": {
        "data.demo_size": 105,
        "data.synthetic_pool": 20,
        "model.channels": "4,8,8,8,16",
        "epochs": 0.5,
        "validations": 1,
        "log.every_steps": 1,
    },
    "mnist": {"cnn.stages": "[[4],[8]]", "data.train_size": 156, "epochs": 1},
}
TWO_BY_TWO = ["launch.local", "--processes=2", "--devices=2"]
FILES = {"captioning": "demo.py", "svhn": "svhn_crop.py", "mnist": "mnist_cnn.py"}


def words(task, workdir, changes=None):
    flags = [f"--config.{key}={value}" for key, value in (SHARED | CASES[task] | (changes or {})).items()]
    return [f"{task}.train", f"--config=configs/{FILES[task]}", f"--workdir={workdir}", *flags]


def train_here(task, workdir, changes=None):
    settings = {key: str(value) for key, value in (SHARED | CASES[task] | (changes or {})).items()}
    config = configs.load(FILES[task], settings, pkgutil.resolve_name(f"{task}.config:Settings"))
    pkgutil.resolve_name(f"{task}.task:train")(config, workdir)
    return workdir
