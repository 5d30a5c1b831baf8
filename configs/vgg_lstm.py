"""The report's VGG + LSTM, with no attention, on the fc7 layer of VGG-16.

The report, on COCO val2014: BLEU-4 0.238, CIDEr 0.751.

    python -m captioning.train --config=configs/vgg_lstm.py [--config.data.source=flickr8k]
"""

from ml_collections import ConfigDict

from captioning.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.encoder.name = "vgg16"
    return config
