"""Serves a page that reads house numbers, live from a webcam or in a photo."""

from common import cli
from svhn.task import TASK

if __name__ == "__main__":
    cli.app(TASK, __doc__)
