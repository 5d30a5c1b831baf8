"""Low-rank adapters on SmolVLM-256M. This trained the ready captioner; `:short` takes a few minutes.

python -m captioning.train --config=configs/smolvlm.py[:short] [--config.data.source=flickr8k]
"""

from ml_collections import ConfigDict

from captioning.config import default_config
from common.errors import UserError


def get_config(variant: str = "") -> ConfigDict:
    if variant not in ("", "short"):
        raise UserError(f"smolvlm.py has no variant {variant!r}. Its only one is 'short'.")
    config = default_config()
    config.encoder.update(name="smolvlm", views=0)
    config.model.update(decoder="smolvlm", rank=8)
    config.data.update(sentences=True, captions_per_picture=5)
    config.update(precision="bfloat16", batch_size=4, epochs=1, average_decay=0.0, no_repeat_ngram=3)
    config.optimizer.update(name="adamw", learning_rate=8e-4, schedule="linear", warmup=0.03, clip_norm=1.0)
    config.self_critical.update(epochs=0.35, batch_size=4)
    config.self_critical.optimizer.learning_rate = 1.5e-4
    if variant:
        config.data.update(limit=320, buckets=2)
        config.batch_size = 2
        config.optimizer.learning_rate = 6e-4
        config.self_critical.epochs = 0
    return config
