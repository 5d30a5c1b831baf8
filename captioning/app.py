"""Serves a page that captions a photo, and shows where the decoder looked for each word."""

from common import cli

if __name__ == "__main__":
    cli.app("captioning", __doc__)
