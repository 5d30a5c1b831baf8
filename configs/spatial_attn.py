"""Additive attention over ResNet's regions, as in Show, Attend and Tell (Xu et al. 2015).

python -m captioning.train --config=configs/spatial_attn.py [--config.data.source=flickr8k]
python -m captioning.predict --workdir=RUN --attention=heat_maps photo.jpg
"""

from ml_collections import ConfigDict

from captioning.config import default_config


def get_config(encoder: str = "resnet50") -> ConfigDict:
    config = default_config()
    config.encoder.update(name=encoder, grid=5)
    config.model.update(
        cell="gru", attention="spatial", image="every_step", hidden=384, dropout=0.3, tie_embeddings=True
    )
    config.label_smoothing = 0.1
    config.epochs = 6
    config.average_decay = 0.0  # the schedule ends at zero, which settles the weights as well
    config.optimizer.update(
        name="adamw", learning_rate=3e-3, schedule="linear", weight_decay=0.1, clip_norm=1.0
    )
    config.self_critical.epochs = 4
    return config
