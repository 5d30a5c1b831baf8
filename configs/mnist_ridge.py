"""The report's least squares and ridge regression, with lambda chosen from 50 values that include 0.

python -m mnist.train --config=configs/mnist_ridge.py
"""

from ml_collections import ConfigDict

from mnist.config import default_config


def get_config() -> ConfigDict:
    return default_config("ridge")
