"""The report's MLP: hidden layers of 546, 210 and 126 with ReLU, trained with Adam.

python -m mnist.train --config=configs/mnist_mlp.py
python -m mnist.train --config=configs/mnist_mlp.py:search    # cross-validation chooses the layers first
python -m mnist.train --config=configs/mnist_mlp.py:short     # the report's accuracy, in seconds
"""

from ml_collections import ConfigDict

from common.errors import UserError
from mnist.config import default_config


def get_config(variant: str = "") -> ConfigDict:
    config = default_config("mlp")
    if variant == "search":
        config.mlp.search.candidates = ((100,), (546,), (210, 126), (546, 210, 126))
    elif variant == "short":
        config.epochs = 2.0
        config.optimizer.learning_rate = 5e-3
    elif variant:
        raise UserError(f"mnist_mlp.py has no variant {variant!r}. It has: search, short.")
    return config
