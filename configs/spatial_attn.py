"""Additive attention over ResNet's regions, as in Show, Attend and Tell (Xu et al. 2015).

It trains on cross-entropy, then self-critically on CIDEr-D.

python -m captioning.train --config=configs/spatial_attn.py [--config.data.source=flickr8k]
python -m captioning.predict --workdir=RUN --attention=heat_maps photo.jpg
"""

from ml_collections import ConfigDict

from captioning.config import region_attention_config


def get_config(encoder: str = "resnet50") -> ConfigDict:
    config = region_attention_config()
    config.encoder.name = encoder
    return config
