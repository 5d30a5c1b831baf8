"""Fits a digit classifier, or resumes its run, and prints its scores."""

from common import cli

if __name__ == "__main__":
    cli.train("mnist", __doc__)
