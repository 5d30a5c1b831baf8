"""The settings of the MNIST task. Each method has a section of its own, named after it."""

import math

from ml_collections import ConfigDict

from common.config import add_training, base_config, flatten, require

SOLVED = ("ridge", "svm", "kernel")  # exactly, without the training loop
METHODS = (*SOLVED, "mlp", "cnn")


def default_config(method: str = "") -> ConfigDict:
    """The settings that all methods have, and those of `method`."""
    config = base_config("mnist", source="mnist")
    config.method = method
    config.data.train_size = 0  # pictures to learn from, those held out for validation included; 0: all
    match method:
        case "ridge":
            config.ridge = {"lambdas": (0.0, *powers_of_ten(-2, 6, per_decade=6))}
        case "svm":
            config.svm = {
                "costs": powers_of_ten(-3, 1, per_decade=1),  # the path of C that is validated
                "cost": 1.0,  # the final model's C, here the report's; 0 takes the best of the path
                "max_steps": 100,
            }
        case "kernel":
            config.kernel = {
                "features": 2000,
                "gamma": 0.15,  # relative to the variance of the data
                "deskew": True,
                "lambdas": powers_of_ten(-4, 1, per_decade=2),
            }
        case "mlp":
            add_training(config, batch_size=256, epochs=12, learning_rate=3e-3, schedule="linear")
            config.optimizer.weight_decay = 0.05
            config.mlp = {"hidden": (546, 210, 126)}
            # Given candidates, cross-validation on subsets of these sizes chooses the layers instead.
            config.mlp.search = {"candidates": (), "subsets": (1000, 2000, 3000), "folds": 5, "epochs": 10.0}
        case "cnn":
            add_training(config, batch_size=128, epochs=14, learning_rate=8e-3, schedule="linear")
            config.optimizer.update(name="muon", weight_decay=0.1)
            config.cnn = {"stages": ((32, 32), (64, 64), (96,))}
    if method in ("mlp", "cnn"):
        config.label_smoothing = 0.1
        config.distortion = 1.0 if method == "cnn" else 0.0  # the strength of random warps
    return config


def powers_of_ten(first: int, last: int, per_decade: int) -> tuple[float, ...]:
    exponents = range(first * per_decade, last * per_decade + 1)
    return tuple(float(f"{10 ** (exponent / per_decade):.2g}") for exponent in exponents)


def check(config: ConfigDict) -> None:
    """Checks this task's own settings before any slow work starts."""
    is_set_up = config.method in METHODS and config.method in config
    require(config, "method", is_set_up, "left as it is: each method has its own configs/mnist_*.py")
    for key, value in flatten(config):
        match key.rpartition(".")[2]:
            case "lambdas":
                require(config, key, _are_numbers(value) and min(value) >= 0, "numbers of at least 0")
            case "costs":
                require(config, key, _are_numbers(value) and min(value) > 0, "numbers above 0")
            case "hidden" | "subsets":
                require(config, key, _are_sizes(value), "whole numbers above 0, such as 500,200")
            case "stages" | "candidates":
                holds = all(map(_are_sizes, value)) and (bool(value) or key != "cnn.stages")
                require(config, key, holds, "lists of whole numbers above 0, such as [[32,32],[64]]")
            case "features" | "gamma" | "max_steps" | "epochs":
                require(config, key, 0 < value < math.inf, "above 0")
            case "folds":
                require(config, key, value >= 2, "at least 2")
            case "train_size":
                require(config, key, value == 0 or value >= 3, "0, for all pictures, or at least 3")
            case "distortion" | "cost":
                require(config, key, 0 <= value < math.inf, "at least 0")


def _are_numbers(values: tuple) -> bool:
    return bool(values) and all(isinstance(value, int | float) and math.isfinite(value) for value in values)


def _are_sizes(values: object) -> bool:
    return isinstance(values, tuple) and bool(values) and all(isinstance(v, int) and v > 0 for v in values)
