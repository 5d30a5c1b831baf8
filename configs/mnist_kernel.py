"""Beyond the report: its ridge regression, on random Fourier features of deskewed pictures' edges.

python -m mnist.train --config=configs/mnist_kernel.py
"""

from ml_collections import ConfigDict

from mnist.config import default_config


def get_config() -> ConfigDict:
    return default_config("kernel")
