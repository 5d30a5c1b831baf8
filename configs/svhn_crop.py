"""The best reader of box crops: a residual network that reads column by column, trained with CTC.

    python -m svhn.train --config=configs/svhn_crop.py

`svhn_crop.py:large` scales it up for a GPU and the full set, and `svhn_crop.py:short` trains a smaller
network in about a minute.
"""

from ml_collections import ConfigDict

from svhn.config import default_config, scale_up


def get_config(variant: str = "") -> ConfigDict:
    config = default_config()
    config.data.synthetic_share = 0.35
    config.data.synthetic_pool = 16_000
    if variant == "short":
        config.data.synthetic_share = 0.0
        config.model.update(channels=(16, 32, 48, 64, 128), dropout=0.0)
        config.batch_size = 64
        config.epochs = 9.0
        config.average_decay = 0.0
        config.validations = 1
    elif variant:
        scale_up(config, variant)
    return config
