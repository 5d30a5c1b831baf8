"""The report's best model: ResNet + LSTM with attention over the feature channels.

The report, on COCO val2014: BLEU-4 0.247, CIDEr 0.790. `attn.py:resnet152` has its encoder.

    python -m captioning.train --config=configs/attn.py [--config.data.source=flickr8k]
"""

from ml_collections import ConfigDict

from captioning.config import default_config


def get_config(encoder: str = "resnet50") -> ConfigDict:
    config = default_config()
    config.encoder.name = encoder
    config.model.attention = "channel"
    return config
