"""Scores a run on a split of its own data or of another source, and writes the tables."""

from common import cli
from mnist.task import TASK

if __name__ == "__main__":
    cli.evaluate(TASK, __doc__)
