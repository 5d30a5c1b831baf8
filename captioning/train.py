"""Trains a captioner, or resumes its run, and prints its scores."""

from captioning.task import TASK
from common import cli

if __name__ == "__main__":
    cli.train(TASK, __doc__)
