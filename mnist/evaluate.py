"""Scores a run on a split of its own data or of another source, and writes the tables."""

from common import cli

if __name__ == "__main__":
    cli.evaluate("mnist", __doc__)
