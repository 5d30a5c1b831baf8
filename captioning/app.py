"""Serves a page that captions a photo, and shows where the decoder looked for each word."""

from captioning.task import TASK
from common import cli

if __name__ == "__main__":
    cli.app(TASK, __doc__)
