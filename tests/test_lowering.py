"""Every config's steps and solvers lower for CUDA and TPU. That needs no such device, and no compiling."""

import json
import pkgutil
import runpy
from functools import cache, partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from captioning.models.encoders import spec
from captioning.models.features import Extractor
from captioning.models.model import Model
from common import config as configs
from common.nn.compute import Compute
from common.system import devices
from common.training import loop, step
from mnist.models import kernel
from mnist.solvers import svm
from mnist.training import solving
from tests.captioning.smolvlm.cases import write_tiny

CONFIGS = sorted((Path(__file__).parent.parent / "configs").glob("*.py"))
ACCELERATED = Compute(jnp.bfloat16, "xla")
# Each config takes those that it has. Solvers stay wider than 256, where a TPU changes its method.
TINY = {
    "data.source": "demo",
    "data.demo_scenes": 16,
    "data.demo_size": 16,
    "data.synthetic_pool": 8,
    "data.train_size": 100,
    "data.min_count": 1,
    "batch_size": 8,
    "epochs": 1,
    "init_from": "",
    "self_critical.batch_size": 8,
    "encoder.name": "tiny",
    "encoder.train": True,
    "kernel.features": 300,
    "photo.drawn": 10,
}


class Lowered(Exception):
    """Ends a run once there is nothing left to lower."""


def filled(shapes):
    return jax.tree.map(lambda like: np.ones(like.shape, like.dtype), shapes)


def lower(function, *arguments, **options):
    """Stands in for a call, with ones as its result."""
    exported = jax.export.export(function, platforms=["cuda", "tpu"])(*arguments, **options)
    return exported.out_tree.unflatten(filled(list(exported.out_avals)))


def lower_and_end(function, *arguments, **options):
    lower(function, *arguments, **options)
    raise Lowered


def lower_the_steps(job, run):
    variables, settings = filled(jax.eval_shape(job.initialize, jax.random.key(0))), run.settings
    for phase in job.phases:
        begin = partial(
            step.initial_state, 0, optimizer=phase.optimizer, average_decay=settings.average_decay
        )
        batch = phase.prepare(job.frozen | variables, phase.load(0), 0) if phase.prepare else phase.load(0)
        advance = step.compile_step(phase.loss, phase.optimizer, settings.seed, settings.average_decay)
        lower(advance, jax.eval_shape(begin, variables), batch, job.frozen)
    raise Lowered


@cache
def lower_the_encoder(name):
    """At its full size, with shapes in place of the pretrained weights."""
    known = spec.declaration(name)
    if known.model_types and not known.options:  # only the hub has its sizes; the class is SigLIP's
        return lower_the_encoder("siglip")
    extractor = Extractor(spec.declared(name), 2, ACCELERATED)
    pixels = extractor.blank_pixels()
    params = jax.eval_shape(extractor.spec.module().init, jax.random.key(0), pixels)["params"]
    return lower(Extractor.frozen, extractor, params, pixels)


@pytest.fixture(scope="module")
def lowered():
    """Some configs differ only in what `TINY` replaces."""
    return set()


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_steps_and_solvers_lower_for_cuda_and_tpu(path, lowered, tmp_path, monkeypatch):
    task = pkgutil.resolve_name(f"{runpy.run_path(str(path))['get_config']().task}.task:TASK")
    settings = configs.load(str(path), {}, task.settings)
    monkeypatch.setattr(devices, "compute", lambda precision: ACCELERATED)
    monkeypatch.setattr(devices, "is_one_cpu", lambda: False)
    monkeypatch.setattr(loop, "fit", lower_the_steps)
    for owner, name, stand_in in [
        (solving, "choose_lambda", lower_and_end),
        (svm, "fit", lower_and_end),
        (kernel, "draw_map", lower),
        (kernel, "features", lower),
    ]:
        monkeypatch.setattr(owner, name, partial(stand_in, getattr(owner, name)))
    generate = Model.generate
    monkeypatch.setattr(Model, "generate", lambda *given: jax.tree.map(jnp.asarray, lower(generate, *given)))

    changes = TINY
    if task.name == "captioning" and settings.is_adapter:
        sibling = write_tiny(tmp_path / "sibling")
        changes = TINY | {"encoder.name": "smolvlm", "encoder.train": False, "encoder.weights": sibling}
    elif task.name == "captioning":
        lower_the_encoder(settings.encoder.name)
    settings = settings.updated(changes, ignore_unknown=True)
    if (key := json.dumps(settings.decisive())) not in lowered:
        with pytest.raises(Lowered):
            task.train(settings, tmp_path / "run")
        lowered.add(key)
