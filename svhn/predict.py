"""Reads the numbers in each picture, or in the frames of a video.

A run of svhn_photo.py searches the whole photo. The other runs take the picture as the number's crop.
"""

from common import cli
from svhn.task import TASK

if __name__ == "__main__":
    cli.predict(
        TASK,
        __doc__,
        min_confidence={"type": float, "default": 0.0, "help": "withhold less confident readings (0 to 1)"},
        threshold={
            "type": float,
            "help": "the evidence needed to give a number (default: the run's)",
        },
        every={
            "type": float,
            "default": 0.5,
            "help": "seconds between the frames read of a video; 0 for all",
        },
        max_pixels={"type": int, "help": "search larger photos at this size (default: the run's, a million)"},
    )
