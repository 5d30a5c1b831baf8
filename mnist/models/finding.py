"""Finding the digit for every other model: the ready network retraces it, and it is framed as MNIST's are."""

from collections.abc import Callable
from functools import cache, partial

import jax
import numpy as np
from jaxtyping import UInt8
from scipy import ndimage

from common.runs.folder import Folder
from common.system import devices, inference
from mnist.config import READY, Settings
from mnist.data import framing, resampling
from mnist.models import classifier
from mnist.models.photo import Sighting

FAINT, STRONG = 4, 30  # how much such ink adds to the weight of the network's belief in a stroke
RIM = 7  # pixels around a close-up; a mark that lies wholly there is not the digit's

Pictures = UInt8[np.ndarray, "count height width"]


def look(pictures: Pictures) -> Sighting:
    """On this host alone."""
    size = min(classifier.PHOTO_BATCH_SIZE, 1 << (len(pictures) - 1).bit_length())
    batches = (classifier.canvases(pictures[first : first + size]) for first in range(0, len(pictures), size))
    return inference.map_batches(_ready(), batches, size)


def frames(found: Sighting) -> UInt8[np.ndarray, "count 28 28"]:
    """Black where a picture does not show one character."""
    retraced, ink = np.asarray(found.strokes), np.asarray(found.ink).clip(0, 1)
    # A faint or very straight stroke may be half taken for a rule. The more ink, the less belief it needs.
    belief = retraced * (2 + FAINT * (5 * ink - 0.5).clip(0, 1) + STRONG * ink**6)
    strokes = (belief - 0.2).clip(0, 1)
    # Enlarged, so that the digit's bounds are found to a fraction of a pixel.
    side = strokes.shape[1]
    (enlarge,) = resampling.weights(side * (resampling.steps(3 * side) + 0.5), np.ones(1, np.float32), side)
    framed = np.zeros((len(strokes), framing.SIDE, framing.SIDE), np.uint8)
    for row in np.flatnonzero(found.has_one):
        pieces, _ = ndimage.label(strokes[row] > 0.2, np.ones((3, 3)))
        digit = strokes[row] * (np.isin(pieces, pieces[RIM:-RIM, RIM:-RIM]) & (pieces > 0))
        sharpened = (1.6 * (enlarge @ digit @ enlarge.T) - 0.35).clip(0, 1)
        if sharpened.max() > 0.5:
            framed[row] = framing.frame(sharpened)
    return framed


@cache
def _ready() -> Callable[[Pictures], Sighting]:
    folder = Folder.open(READY, Settings)
    network = classifier.photo_network(folder.settings)
    apply = jax.jit(
        lambda variables, rows: network.apply(variables, classifier.intensities(rows), method="look")
    )
    return partial(apply, devices.replicate_locally(folder.load_arrays()))
