"""Prints the digit in each picture, and the probability that it is right."""

from common import cli
from mnist.task import TASK

if __name__ == "__main__":
    cli.predict(TASK, __doc__)
