"""Trains a reader of house numbers, and scores it."""

from common import cli
from svhn.task import TASK

if __name__ == "__main__":
    cli.train(TASK, __doc__)
