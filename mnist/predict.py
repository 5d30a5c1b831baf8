"""Prints the digit in each picture, and the probability that it is right."""

from common import cli

if __name__ == "__main__":
    cli.predict("mnist", __doc__)
