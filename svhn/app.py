"""Serves a page that reads house numbers, live from a webcam or in a photo."""

from common import cli

if __name__ == "__main__":
    cli.app("svhn", __doc__)
