"""The report's one-against-rest SVM with the squared hinge, at its C = 1, beside a path of other values.

python -m mnist.train --config=configs/mnist_svm.py
python -m mnist.train --config=configs/mnist_svm.py --config.svm.cost=0    # validation chooses C
"""

from ml_collections import ConfigDict

from mnist.config import default_config


def get_config() -> ConfigDict:
    return default_config("svm")
