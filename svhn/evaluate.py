"""Scores a trained reader on a split of its own data, or on other data."""

from common import cli

if __name__ == "__main__":
    cli.evaluate("svhn", __doc__)
