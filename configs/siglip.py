"""A captioner on frozen SigLIP features: cross-entropy, then self-critical training.

python -m captioning.train --config=configs/siglip.py [--config.data.source=flickr8k]
"""

from ml_collections import ConfigDict

from captioning.config import region_attention_config


def get_config() -> ConfigDict:
    config = region_attention_config()
    config.encoder.update(name="siglip", views=0)
    config.self_critical.epochs = 6
    return config
