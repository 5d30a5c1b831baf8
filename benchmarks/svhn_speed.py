"""Times SVHN's annotation reader, training and prediction: python -m benchmarks.svhn_speed ROW ...

annotations FILE ...        digitStruct.mat, beside the usual loop over h5py references
training SOURCE PYTHON      svhn_report.py, beside the same network run by a Python that has PyTorch
predict WORKDIR FOLDER ...  a run on each folder of photos, and on a busy 12-megapixel JPEG
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from benchmarks.peers.svhn_h5py import read_by_reference
from common import cli, images, runtime
from svhn.data.digit_struct import read_digit_struct

REPEATS = 3
STEPS = 150


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def annotations(*files: str) -> dict[str, Any]:
    results = {}
    for file in files:
        ours = read_digit_struct(Path(file))  # also brings the file into memory for both
        times = []
        for _ in range(REPEATS):
            peer_seconds, theirs = timed(read_by_reference, file)
            times.append((timed(read_digit_struct, Path(file))[0], peer_seconds))
        seconds, peer_seconds = np.median(times, axis=0)
        results[file] = {
            "entries": len(theirs),
            "equal": [(name, number, boxes.tolist()) for name, number, boxes in ours] == theirs,
            "seconds": {"ours": seconds, "h5py": peer_seconds},
            "speedup": peer_seconds / seconds,
        }
    return results


def training(source: str, python: str) -> dict[str, Any]:
    import jax

    from common import batches, config, devices, step
    from svhn import task
    from svhn.config import default_config
    from svhn.data import photos, sources

    settings = config.load("svhn_report.py", {}, default_config())
    splits = photos.partition(sources.prepare(source, True, settings.data.demo_size), folds=0, fold=0)
    job = task.build_job(settings, task.build_reader(settings), splits)
    (phase,) = job.phases
    train_step = step.compile_step(phase.loss, phase.optimizer, seed=0, average_decay=0)

    begin = jax.jit(
        lambda key: step.initial_state(0, job.initialize(key), phase.optimizer, 0),
        out_shardings=devices.sharding(split=False),
    )

    def train(steps: int) -> None:
        state = begin(jax.random.key(0))
        with batches.prefetch(phase.load, 0, steps) as loaded:
            for batch in loaded:
                state, _ = train_step(state, batch)
        jax.block_until_ready(state)

    compile_seconds, _ = timed(train, 3)
    speeds: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as folder:
        examples = jax.tree.map(lambda *rows: np.concatenate(rows), *map(phase.load, range(STEPS)))
        np.savez(f"{folder}/crops.npz", **examples)
        for _ in range(REPEATS):
            speeds.setdefault("ours", []).append(STEPS * settings.batch_size / timed(train, STEPS)[0])
            command = [python, "-m", "benchmarks.peers.svhn_torch", f"{folder}/crops.npz", str(STEPS)]
            peer = json.loads(subprocess.check_output(command))
            for name, speed in peer["speeds"].items():
                speeds.setdefault(name, []).append(speed)
    medians = {name: statistics.median(values) for name, values in speeds.items()}
    return {
        "compile_seconds": compile_seconds,
        "examples_per_second": speeds,
        "speedup": {name: medians["ours"] / speed for name, speed in medians.items() if name != "ours"},
    }


def predict(workdir: str, *folders: str) -> dict[str, Any]:
    import svhn
    from common.rows import find_pictures
    from svhn.synthetic.scenery import scenery

    files = {folder: find_pictures([Path(folder)])[:500] for folder in folders}
    load_seconds, predictor = timed(svhn.load, workdir)
    first_seconds, _ = timed(predictor.predict, files[folders[0]][:8])
    speeds = {
        folder: len(photos) / statistics.median(timed(predictor.predict, photos)[0] for _ in range(REPEATS))
        for folder, photos in files.items()
    }
    scene = scenery(np.random.default_rng(0), (1000, 750)).resize((4000, 3000))
    scene.paste(ImageOps.contain(images.load(files[folders[0]][0]).image, (800, 800)), (2700, 400))
    large = np.asarray(scene)
    grain = np.random.default_rng(0).integers(-8, 9, large.shape)  # as heavy to decode as a camera's file
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "large.jpg"
        Image.fromarray((large + grain).clip(0, 255).astype(np.uint8)).save(path, quality=92)
        one = [timed(predictor.predict, path)[0] for _ in range(REPEATS)]
        megabytes = path.stat().st_size / 1e6
    return {
        "start_seconds": load_seconds + first_seconds,
        "photos_per_second": speeds,
        "12_megapixels": {"megabytes": megabytes, "seconds": statistics.median(one)},
    }


@cli.command
def main() -> None:
    rows: dict[str, Callable[..., Any]] = {row.__name__: row for row in (annotations, training, predict)}
    parser = cli.Parser(__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("row", choices=rows)
    parser.add_argument("inputs", nargs="+")
    arguments = parser.parse_args()
    runtime.start()
    cli.print_json(rows[arguments.row](*arguments.inputs))


if __name__ == "__main__":
    main()
