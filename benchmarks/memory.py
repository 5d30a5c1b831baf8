"""Peak memory of `captioning.train` on Flickr8k, and on the same photos and captions several times over.

    python -m benchmarks.memory FLICKR8K_FOLDER DEMO_RUN

The demo run's tiny encoder is frozen, so the data goes through preparation, the feature cache, both
training phases and evaluation in minutes.
"""

import os
import tempfile
from pathlib import Path

from benchmarks.command import measure
from common.system.commands import Parser, entry_point, print_json


def multiply(source: Path, target: Path, times: int) -> None:
    photos = target / "photos"
    photos.mkdir(parents=True)
    for photo in source.absolute().rglob("*.jpg"):
        for copy in range(times):
            (photos / f"{copy}-{photo.name}").symlink_to(photo)
    for listing in source.glob("Flickr*.txt"):
        lines = listing.read_text().splitlines()
        (target / listing.name).write_text("".join(f"{n}-{line}\n" for n in range(times) for line in lines))


def peak_megabytes(source: Path, demo_run: Path, times: int) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        multiply(source, Path(scratch, "data"), times)
        settings = {
            "init_from": demo_run,
            "data.source": f"{scratch}/data",
            "data.min_count": 5 * times,  # the same vocabulary at every size
            "encoder.train": False,
            "epochs": 0.05 / times,
            "self_critical.epochs": 0.05 / times,
        }
        flags = [f"--config.{key}={value}" for key, value in settings.items()]
        flags += ["--config=configs/demo.py", f"--workdir={scratch}/run"]
        cost, _ = measure(
            "captioning.train", *flags, environment=os.environ | {"XDG_CACHE_HOME": f"{scratch}/cache"}
        )
    return cost["peak_megabytes"]


@entry_point
def main() -> None:
    parser = Parser(__doc__)
    parser.add_argument("flickr8k", type=Path)
    parser.add_argument("demo_run", type=Path)
    parser.add_argument("--times", type=int, nargs="+", default=[1, 10])
    given = parser.parse_args()
    print_json({f"{n}x, MB": peak_megabytes(given.flickr8k, given.demo_run, n) for n in given.times})


if __name__ == "__main__":
    main()
