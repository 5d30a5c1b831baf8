"""The report's ResNet + GRU, with no attention.

The report, on COCO val2014: BLEU-4 0.241, CIDEr 0.776. `resnet_gru.py:resnet152` has its encoder.

    python -m captioning.train --config=configs/resnet_gru.py [--config.data.source=flickr8k]
"""

from ml_collections import ConfigDict

from captioning.config import default_config


def get_config(encoder: str = "resnet50") -> ConfigDict:
    config = default_config()
    config.encoder.name = encoder
    config.model.cell = "gru"
    return config
