"""The network of Brian Lester's report: six heads on a 50x50 grey crop, trained with Adagrad.

    python -m svhn.train --config=configs/svhn_report.py

`svhn_report.py:second` and `svhn_report.py:original` are the earlier rows of its accuracy table.
28 epochs of the full set are its 100,000 steps; a smaller set needs more (see docs/svhn.md).
"""

from ml_collections import ConfigDict

from common.config import optimizer_config
from svhn.config import default_config


def get_config(variant: str = "best") -> ConfigDict:
    config = default_config()
    config.model.update(kind="report", variant=variant, size=(50, 50), dropout=0.0625)
    config.data.synthetic_share = 0.0
    config.batch_size = 64
    config.epochs = 28.0
    config.validations = 28
    config.optimizer = optimizer_config(
        name="adagrad", learning_rate=0.05, schedule="exponential", decay_rate=0.95, decay_steps=10_000
    )
    config.average_decay = 0.0
    return config
