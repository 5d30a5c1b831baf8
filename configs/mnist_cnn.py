"""Beyond the report: five convolutions with batch norm, trained with Muon on randomly warped digits.

python -m mnist.train --config=configs/mnist_cnn.py
python -m mnist.train --config=configs/mnist_cnn.py:short    # a smaller network, in seconds
"""

from ml_collections import ConfigDict

from common.errors import UserError
from mnist.config import default_config


def get_config(variant: str = "") -> ConfigDict:
    config = default_config("cnn")
    if variant == "short":
        config.cnn.stages = ((24,), (48,), (64,))
        config.epochs = 2.0
        config.distortion = 0.3
        config.optimizer.learning_rate = 1e-2
    elif variant:
        raise UserError(f"mnist_cnn.py has no variant {variant!r}. It has: short.")
    return config
