"""A small encoder and decoder, trained from scratch on generated scenes. It downloads nothing.

python -m captioning.train --config=configs/demo.py
"""

from ml_collections import ConfigDict

from captioning.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.update(source="demo", demo_scenes=4000, buckets=1)
    config.encoder.update(name="tiny", grid=6, train=True, learning_rate=3e-3)
    config.encoder.views = 0  # a flip would make "to the left of" untrue
    config.model.update(cell="gru", attention="spatial", embedding=64, hidden=96, tie_embeddings=True)
    config.batch_size = 32
    config.epochs = 6
    config.average_decay = 0.0
    config.optimizer.update(name="muon", learning_rate=3e-3, schedule="linear", clip_norm=1.0)
    return config
