"""A Transformer decoder on frozen SigLIP 2 features: cross-entropy, then self-critical training.

python -m captioning.train --config=configs/transformer.py [--config.data.source=flickr8k]
"""

from ml_collections import ConfigDict

from captioning.config import region_attention_config


def get_config() -> ConfigDict:
    config = region_attention_config()
    config.encoder.update(name="siglip2", grid=7, views=0)
    config.model.update(decoder="transformer", embedding=256, hidden=512, layers=2, heads=4, dropout=0.15)
    config.data.update(captions_per_picture=5, buckets=3)  # a picture's captions share its keys and values
    config.batch_size = 32
    config.epochs = 5
    config.optimizer.learning_rate = 4e-3
    config.self_critical.epochs = 4
    config.self_critical.optimizer.learning_rate = 2e-4
    return config
