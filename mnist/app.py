"""Serves a page that reads a digit as you draw it."""

from common import cli
from mnist.task import TASK

if __name__ == "__main__":
    cli.app(TASK, __doc__)
