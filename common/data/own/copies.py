"""Finding the copies of a picture: resized, saved again, brighter, darker, mirrored or slightly cropped."""

from hashlib import sha256

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8
from PIL import Image

from common.system.parallel import chunks

SIDE = 16
NEIGHBOURS = 6  # enough to link a group, and few enough to keep a set of look-alikes quick
OUTLINE_TOLERANCE = 0.4  # between outlines of length 1
BLUR = 0.75  # in a thumbnail's pixels, as is the next
LARGEST_SHIFT = 1.0
LARGEST_GAIN = 0.3
# The most that an edit may leave unexplained at any point, as a share of the picture's range.
PHOTO_TOLERANCE, DRAWING_TOLERANCE = 0.07, 0.03

Thumbnails = UInt8[np.ndarray, "count 16 16 3"]


def thumbnail(image: Image.Image) -> UInt8[np.ndarray, "16 16 3"]:
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def groups(thumbnails: Thumbnails) -> Int[np.ndarray, " count"]:
    """A number for each picture, which it shares with those that look like copies of it."""
    from scipy.sparse import coo_array, csgraph
    from scipy.spatial import KDTree

    hashes = [sha256(pixels.tobytes()).digest()[:16] for pixels in thumbnails]
    _, distinct, which = np.unique(hashes, return_index=True, return_inverse=True)
    points = np.concatenate([_outlines(thumbnails[part]) for part in chunks(distinct, 512)])
    _, nearest = KDTree(points).query(points, NEIGHBOURS + 1, eps=2, distance_upper_bound=OUTLINE_TOLERANCE)
    pairs = np.column_stack([np.arange(len(points)).repeat(NEIGHBOURS + 1), nearest.ravel()])
    pairs = np.unique(np.sort(pairs[(pairs[:, 0] != pairs[:, 1]) & (pairs[:, 1] < len(points))]), axis=0)
    parts = np.split(distinct[pairs], range(512, len(pairs), 512))
    alike = np.concatenate([_are_copies(*thumbnails[part.T]) for part in parts])
    links = coo_array((np.ones(alike.sum()), pairs[alike].T), shape=(len(points),) * 2)
    return csgraph.connected_components(links, directed=False)[1][which]


def _outlines(thumbnails: Thumbnails) -> Float[np.ndarray, "count 15"]:
    """The lowest frequencies, in a form that neither brightness nor a mirror changes."""
    waves = np.cos(np.pi * np.outer(range(4), np.arange(SIDE) + 0.5) / SIDE).astype(np.float32)
    spectra = waves @ thumbnails.mean(3, np.float32) @ waves.T
    spectra[..., 1::2] = abs(spectra[..., 1::2])
    outlines = spectra.reshape(-1, 16)[:, 1:]
    return outlines / np.linalg.norm(outlines, axis=1, keepdims=True).clip(SIDE**2)


def _are_copies(first: Thumbnails, second: Thumbnails) -> Bool[np.ndarray, " count"]:
    """Fits a change of brightness, position and scale by least squares, as Lucas and Kanade do."""
    # Two people's 1s can differ by no more than a shift or a mirror, so a drawing is allowed neither.
    is_photo = ~(_is_drawing(first) & _is_drawing(second))[:, None, None, None]
    one, other = (pixels.transpose(0, 3, 1, 2).astype(np.float32, order="C") for pixels in (first, second))
    agreement = (one * (other[..., ::-1] - other)).sum((1, 2, 3), keepdims=True)
    other = np.where(is_photo & (agreement > 0), other[..., ::-1], other)

    places = np.linspace(-0.7, 0.7, 12, dtype=np.float32)  # a crop changes what the edges show
    offsets = (places[:, None] + 1) * SIDE / 2 - np.arange(0.5, SIDE, dtype=np.float32)
    blur = np.exp(-np.square(offsets / BLUR) / 2)
    blur /= blur.sum(1, keepdims=True)
    slope = blur * (offsets - (blur * offsets).sum(1, keepdims=True)) / BLUR**2
    middle = (one + other) / 2
    level = blur @ middle @ blur.T
    down, across = is_photo * (slope @ middle @ blur.T), is_photo * (blur @ middle @ slope.T)
    highlights = is_photo * level * (level / 255) ** 4  # they clip, and so brighten less
    terms = [np.ones_like(level), highlights, level, down, down * places[:, None], across, across * places]
    effects = np.stack(terms, 1).reshape(len(one), len(terms), 3 * len(places) ** 2)
    difference = (blur @ (one - other) @ blur.T).reshape(len(one), effects.shape[2], 1)
    amounts = np.linalg.solve(effects @ effects.mT + 10 * np.eye(len(terms)), effects @ difference)
    unexplained = abs(difference - effects.mT @ amounts.astype(np.float32)).max((1, 2))
    tolerance = np.where(is_photo.ravel(), PHOTO_TOLERANCE, DRAWING_TOLERANCE)
    is_slight = (abs(amounts[:, 2:, 0]) <= [LARGEST_GAIN, *[LARGEST_SHIFT] * 4]).all(1)
    return is_slight & (unexplained <= tolerance * np.ptp(level, axis=(2, 3)).max(1))


def _is_drawing(thumbnails: Thumbnails) -> Bool[np.ndarray, " count"]:
    """Grey, and of one level in at least half of its area."""
    pixels = thumbnails.astype(np.int16)
    is_grey = abs(pixels - pixels[..., 1:2]).max((1, 2, 3)) <= 8
    levels = pixels[..., 1].reshape(-1, SIDE**2)
    return is_grey & ((abs(levels - np.median(levels, 1)[:, None]) <= 6).mean(1) >= 0.5)
