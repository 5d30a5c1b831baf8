"""The quickest way to the PyTorch tutorial's score on ResNet-50: a small GRU, for little over an epoch.

python -m captioning.train --config=configs/quick.py --config.data.source=flickr8k
"""

from ml_collections import ConfigDict

from captioning.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.encoder.views = 0
    config.model.update(
        cell="gru", image="every_step", embedding=192, hidden=192, dropout=0.1, tie_embeddings=True
    )
    config.data.buckets = 2
    config.label_smoothing = 0.1
    config.no_repeat_ngram = 3
    config.epochs = 1.25
    config.average_decay = 0.0
    config.optimizer.update(name="muon", learning_rate=8e-3, schedule="linear", clip_norm=1.0)
    return config
