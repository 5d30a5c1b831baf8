"""Scores a trained reader on a split of its own data, or on other data."""

from common import cli
from svhn.task import TASK

if __name__ == "__main__":
    cli.evaluate(TASK, __doc__)
