"""Teaches a trained captioner the words and the style of a few dozen photos of your own.

python -m captioning.train --config=configs/fine_tune.py --config.init_from=RUN --config.data.source=TABLE
"""

from ml_collections import ConfigDict

from captioning.config import region_attention_config


def get_config() -> ConfigDict:
    config = region_attention_config()  # the architecture and the encoder will be those of `init_from`
    config.data.update(min_count=1, buckets=1)
    config.epochs = 20
    config.optimizer.update(name="adamw", learning_rate=1e-3)
    config.self_critical.epochs = 0
    return config
