import jax
import numpy as np
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

from mnist.data import demo
from mnist.models import kernel
from mnist.models.warping import deskew, distort


def test_features_approach_the_gaussian_kernel():
    pictures = np.float32(demo.digits(10, seed=0)[0] / 255)
    pictures[0] = 0
    fourier = kernel.draw_map(jax.random.key(0), pictures, count=8000, gamma=0.5, straighten=False)
    features = np.asarray(kernel.features(fourier, pictures, straighten=False))
    descriptions = np.asarray(jax.jit(jax.vmap(lambda picture: kernel.describe(picture, False)))(pictures))
    expected = rbf_kernel(descriptions, gamma=0.5 / descriptions.var(0).sum())
    assert_allclose(features @ features.T, expected, atol=0.04)


def test_distortion_grows_from_nothing_with_its_strength():
    picture = np.float32(demo.digits(1, seed=0)[0][0] / 255)
    warp = jax.jit(distort)
    none, some, more = (np.abs(warp(picture, jax.random.key(0), s) - picture).mean() for s in (0.0, 0.1, 1.0))
    assert none < 1e-6 and 1e-3 < some < more / 2


def test_deskewing_stands_a_slanted_stroke_upright_in_the_middle():
    slanted, upright = np.zeros((2, 21, 21), np.float32)
    slanted[np.arange(2, 11), np.arange(12, 3, -1)] = 1
    upright[6:15, 10] = 1
    straighten = jax.jit(deskew)
    assert_allclose(straighten(slanted), upright, atol=1e-4)
    assert not straighten(0 * slanted).any()
