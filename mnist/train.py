"""Fits a digit classifier, or resumes its run, and prints its scores."""

from common import cli
from mnist.task import TASK

if __name__ == "__main__":
    cli.train(TASK, __doc__)
