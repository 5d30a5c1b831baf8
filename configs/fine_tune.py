"""Teaches the ready captioner, or another, the words and the style of photos of your own.

python -m captioning.train --config=configs/fine_tune.py --config.data.source=TABLE [--config.init_from=RUN]
"""

from ml_collections import ConfigDict

from captioning.config import READY, region_attention_config


def get_config() -> ConfigDict:
    config = region_attention_config()  # the architecture and the encoder will be those of `init_from`
    config.data.update(min_count=1, buckets=1)
    config.init_from = READY
    config.epochs = 0  # 20 for a small decoder, and fewer for SmolVLM's adapters
    config.optimizer.update(name="adamw", learning_rate=1e-3)
    config.self_critical.epochs = 0
    return config
