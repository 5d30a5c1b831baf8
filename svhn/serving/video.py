"""The frames of a video file, as a player shows them. PyAV is an extra."""

import importlib.util
import math
import os
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from common.errors import UserError

SUFFIXES = frozenset(f".{suffix}" for suffix in ("mp4", "m4v", "mov", "3gp", "mkv", "webm", "avi"))
# FFmpeg goes by content, and some of its other formats are lists of further files or addresses to open.
CONTAINERS = "mov,matroska,avi"


def is_video(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in SUFFIXES


def frames(path: Path, every: float) -> Iterator[tuple[float, Image.Image]]:
    """The first frame in each stretch of `every` seconds, with its time. With 0, all frames."""
    if not importlib.util.find_spec("av"):
        raise UserError(
            f'{path} is a video, which needs PyAV. In optotype\'s checkout: pip install ".[video]"'
        )
    import av

    start, last = None, -1.0
    try:
        with (
            path.expanduser().open("rb") as file,
            av.open(file, "r", container_options={"format_whitelist": CONTAINERS}) as container,
        ):
            is_avi = container.format.name == "avi"
            for stream in container.streams.video[:1]:
                for index, frame in enumerate(container.decode(stream)):
                    time = frame.time
                    # AVI has a fixed rate, and does not store when a reordered frame is shown.
                    if is_avi or time is None:
                        time = float(index / (stream.guessed_rate or 1))
                    start = time if start is None else start
                    time -= start
                    stretch = math.floor(time / every + 1e-6) if every else last + 1
                    if stretch > last:
                        width, last = round(frame.width * (stream.sample_aspect_ratio or 1)), stretch
                        picture = frame.to_image(width=width, height=frame.height)
                        yield round(time, 3), picture.rotate(frame.rotation, expand=True)
    except (OSError, av.FFmpegError) as error:
        raise UserError(f"{path} cannot be read as a video: {error.strerror}.") from error
    if start is None:
        raise UserError(f"{path} has no frames.")
