"""Serves a page that reads a digit as you draw it."""

from common import cli

if __name__ == "__main__":
    cli.app("mnist", __doc__)
