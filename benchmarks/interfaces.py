"""Times a run's predictions through the command, `load(...).predict` and HTTP.

python -m benchmarks.interfaces WORKDIR FOLDER [--counts 1000 10000]

Figures are in seconds. Over HTTP, sixteen clients send one picture a request.
The folder's pictures are repeated to make up a count. `large` is the first of them, as a 12-megapixel JPEG.
"""

import importlib
import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import timeit
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import numpy as np
from PIL import Image

from benchmarks.command import measure
from common.data import images
from common.serving.predictor import Row, find_pictures
from common.system import runtime
from common.system.commands import Parser, entry_point, print_json

CLIENTS = 16


def median_seconds(work: Callable[[], Any]) -> float:
    """Without the first call, which may compile."""
    return round(statistics.median(timeit.repeat(work, number=1, repeat=6)[1:]), 4)


def by_command(task: str, workdir: Path, files: Sequence[Path]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        for index, file in enumerate(files):
            Path(folder, f"{index}{file.suffix}").symlink_to(file.absolute())
        return measure(f"{task}.predict", f"--workdir={workdir}", folder)[0]


@contextmanager
def served(task: str, workdir: Path) -> Iterator[Callable[[Path], Row]]:
    """A function that posts a picture. Each thread keeps its connection."""
    words = [sys.executable, "-m", f"{task}.app", f"--workdir={workdir}", "--port=0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            address, own = urlparse(json.loads("".join(islice(server.stdout, 3)))["url"]), threading.local()

            def post(file: Path) -> Row:
                connection = vars(own).setdefault("connection", HTTPConnection(address.netloc))
                connection.request("POST", "/predict", file.read_bytes())
                return json.load(connection.getresponse())[0]

            yield post
        finally:
            server.terminate()


def enlarge(file: Path, target: Path) -> Path:
    pixels = np.asarray(images.load(file).image.resize((4000, 3000)))
    grain = np.random.default_rng(0).integers(-8, 9, pixels.shape, np.int16)  # as a camera's file has
    Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(target, quality=92)
    return target


@entry_point
def main() -> None:
    parser = Parser(__doc__)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--counts", type=int, nargs="+", default=[1000])
    arguments = parser.parse_args()
    workdir, files = arguments.workdir, find_pictures([arguments.folder])
    task = json.loads((workdir / "config.json").read_bytes())["task"]
    many = {count: list(islice(cycle(files), count)) for count in arguments.counts}
    runtime.start()
    model = importlib.import_module(task).load(workdir)
    with tempfile.TemporaryDirectory() as scratch:
        singles = {"one": files[0], "large": enlarge(files[0], Path(scratch, "large.jpg"))}
        library: dict[Any, float] = {
            name: median_seconds(partial(model.predict, file)) for name, file in singles.items()
        }
        with served(task, workdir) as post, ThreadPoolExecutor(CLIENTS) as clients:
            http: dict[Any, Any] = {name: median_seconds(partial(post, f)) for name, f in singles.items()}
            list(clients.map(post, islice(cycle(files), 8 * CLIENTS)))  # compiles the sizes of batch
            answers = {}
            for count, group in many.items():
                started = time.perf_counter()
                answers[count] = list(clients.map(post, group))
                http[count] = time.perf_counter() - started
    for count, group in many.items():
        model.predict(group[: model.batch_size + count % model.batch_size])  # compiles both sizes of batch
        started = time.perf_counter()
        rows = model.predict(group)
        library[count], answer = time.perf_counter() - started, model.columns[0]
        http[f"same of {count}"] = sum(
            a[answer] == b[answer] for a, b in zip(rows, answers[count], strict=True)
        )
    command: dict[Any, Any] = {count: by_command(task, workdir, group) for count, group in many.items()}
    command["one"] = median_seconds(lambda: by_command(task, workdir, files[:1]))
    print_json({"command": command, "load": library, "http": http})


if __name__ == "__main__":
    main()
