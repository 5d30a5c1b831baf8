import numpy as np


def signs(labels, classes=3):
    return np.float32(2 * np.eye(classes)[labels] - 1)
