"""Finding the copies of a photo, also those that were resized or saved again."""

import numpy as np
from jaxtyping import Int, UInt8
from PIL import Image

from common.system.parallel import chunks

SIDE = 16
BRIGHTNESS_TOLERANCE = 4.0  # levels, in each of 4x4 blocks
DETAIL_TOLERANCE = 0.15  # of the difference between two thumbnails, as a share of their contrast

Thumbnails = UInt8[np.ndarray, "count 16 16 3"]


def thumbnail(image: Image.Image) -> UInt8[np.ndarray, "16 16 3"]:
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def groups(thumbnails: Thumbnails) -> Int[np.ndarray, " count"]:
    """A number for each picture, which it shares with its copies."""
    from scipy.sparse import coo_array, csgraph
    from scipy.spatial import KDTree

    distinct, which = np.unique(
        thumbnails.reshape(len(thumbnails), -1).view(f"V{3 * SIDE**2}"), return_inverse=True
    )
    pixels = distinct.view(np.uint8).reshape(-1, SIDE, SIDE, 3)
    blocks = pixels.reshape(-1, 4, SIDE // 4, 4, 3 * SIDE // 4).mean((2, 4)).reshape(-1, 16)
    tree, labels = KDTree(blocks), np.arange(len(pixels))
    # A few neighbours of each are enough to link a group, and keep a set of near-blank pictures quick.
    _, nearest = tree.query(blocks, range(1, 7), p=np.inf, distance_upper_bound=BRIGHTNESS_TOLERANCE)
    pairs = np.column_stack([labels.repeat(nearest.shape[1]), nearest.ravel()])
    pairs = pairs[pairs[:, 1] < len(pixels)]
    alike = np.concatenate([_are_copies(*pixels[np.array(part).T]) for part in chunks(pairs, 4096)])
    links = coo_array((np.ones(alike.sum()), pairs[alike].T), shape=(len(pixels),) * 2)
    return csgraph.connected_components(links, directed=False)[1][which.ravel()]


def _are_copies(first: Thumbnails, second: Thumbnails) -> np.ndarray:
    contrast = first.var((1, 2), np.float32).mean(1)
    return np.square(first.astype(np.float32) - second).mean((1, 2, 3)) <= DETAIL_TOLERANCE**2 * contrast
