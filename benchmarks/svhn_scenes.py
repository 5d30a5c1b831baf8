"""How a photo model copes away from SVHN's central numbers: python -m benchmarks.svhn_scenes WORKDIR SCENERY.

SCENERY is a folder of photos of anything else. Prints the accuracy on the split's photos as they are and
pasted into 1280x720 frames, and how often pictures without a number give null.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import svhn
from common.data import images
from common.runs.folder import Folder
from common.serving.predictor import find_pictures
from common.system import runtime
from common.system.commands import Parser, entry_point, print_json

FRAME = (1280, 720)
SCALES = (0.75, 4.0)  # a photo's scale is log-uniform between these, but it always fits the frame


def backdrop(rng: np.random.Generator, scenery: Sequence[Path], across: int) -> Image.Image:
    """`across` times `across` pictures of scenery, filling a frame."""
    frame, size = Image.new("RGB", FRAME), (-(-FRAME[0] // across), -(-FRAME[1] // across))
    for column, row in np.ndindex(across, across):
        picture = images.load(scenery[rng.integers(len(scenery))]).image
        frame.paste(ImageOps.fit(picture, size), (column * size[0], row * size[1]))
    return frame


def frames(photos: Iterable[Image.Image], scenery: Sequence[Path], across: int) -> Iterator[Image.Image]:
    rng = np.random.default_rng(across)
    for photo in photos:
        scale = min(np.exp(rng.uniform(*np.log(SCALES))), *np.divide(FRAME, photo.size))
        size = np.multiply(photo.size, scale).astype(int)
        frame = backdrop(rng, scenery, across)
        frame.paste(photo.resize(tuple(size)), tuple(rng.integers(FRAME - size + 1)))
        yield frame


@entry_point
def main() -> None:
    parser = Parser(__doc__)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("scenery", type=Path)
    parser.add_argument("--split", choices=("validation", "test"), default="test")
    parser.add_argument("--limit", type=int, default=1000, help="the most photos of each kind")
    arguments = parser.parse_args()
    runtime.start()
    from svhn.config import Settings
    from svhn.data import sources
    from svhn.data.photos import partition

    data = Folder.open(arguments.workdir, Settings).settings.data
    split = partition(sources.prepare(data.source, data.extra, data.demo_size), data.folds, data.fold)
    photos = [split[arguments.split][row] for row in range(min(len(split[arguments.split]), arguments.limit))]
    pictures, truths = [photo.decode() for photo in photos], [photo.number for photo in photos]
    scenery, predictor = find_pictures([arguments.scenery]), svhn.load(arguments.workdir)

    def share_read_as(inputs: Iterable[images.Source], expected: Sequence[str | None]) -> dict[str, float]:
        rows = predictor.predict(inputs)
        same = [
            row["number"] == number if number else row["status"] == "no_number"
            for row, number in zip(rows, expected, strict=True)
        ]
        return {"pictures": len(rows), "share": float(np.mean(same))}

    parts = [
        picture.crop(part)
        for photo, picture in zip(photos, pictures, strict=True)
        for part in photo.digit_free_parts(picture.size)
    ]
    others = scenery[: arguments.limit]
    print_json(
        {
            "right": {
                "as_they_are": share_read_as(pictures, truths),
                "in_a_frame_of_one_photo": share_read_as(frames(pictures, scenery, 1), truths),
                "in_a_frame_of_nine_photos": share_read_as(frames(pictures, scenery, 3), truths),
            },
            "null": {
                "digit_free_parts": share_read_as(parts, [None] * len(parts)),
                "scenery": share_read_as(others, [None] * len(others)),
            },
        }
    )


if __name__ == "__main__":
    main()
