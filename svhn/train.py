"""Trains a reader of house numbers, and scores it."""

from common import cli

if __name__ == "__main__":
    cli.train("svhn", __doc__)
