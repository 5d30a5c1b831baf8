"""Trains a captioner, or resumes its run, and prints its scores."""

from common import cli

if __name__ == "__main__":
    cli.train("captioning", __doc__)
