"""Scores a run's best captioner, and saves its captions in COCO's results format."""

from captioning.task import TASK
from common import cli

if __name__ == "__main__":
    cli.evaluate(TASK, __doc__)
