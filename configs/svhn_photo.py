"""Finds and reads the number in a whole photo: a small detector, then the column reader on what it finds.

    python -m svhn.train --config=configs/svhn_photo.py

`svhn_photo.py:large` scales it up for a GPU and the full set.
"""

from ml_collections import ConfigDict

from svhn.config import default_config, scale_up


def get_config(variant: str = "") -> ConfigDict:
    config = default_config()
    config.model.update(kind="photo", size=(32, 56))
    config.batch_size = 64
    config.epochs = 30.0
    config.optimizer.learning_rate = 5e-3
    config.validations = 3
    if variant:
        scale_up(config, variant)
    return config
