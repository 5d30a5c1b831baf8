"""The ready model: a network that finds and reads the digit in pictures as people take them.

python -m mnist.train --config=configs/mnist_photo.py
python -m mnist.train --config=configs/mnist_photo.py:fine_tune --config.data.source=FOLDER
"""

from ml_collections import ConfigDict

from common.errors import UserError
from mnist.config import default_config


def get_config(variant: str = "") -> ConfigDict:
    config = default_config("photo")
    if variant == "fine_tune":
        config.init_from = "ready"
        config.batch_size = 32
        config.epochs = 20.0
        config.optimizer.learning_rate = 5e-4
        config.photo.drawn = 4000
    elif variant:
        raise UserError(f"mnist_photo.py has no variant {variant!r}. It has: fine_tune.")
    return config
