"""Scores a run's best captioner, and saves its captions in COCO's results format."""

from common import cli

if __name__ == "__main__":
    cli.evaluate("captioning", __doc__)
