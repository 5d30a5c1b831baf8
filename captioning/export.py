"""Writes a model on its own: as a folder for someone else, or for ONNX Runtime."""

from captioning.task import TASK
from common import cli

if __name__ == "__main__":
    cli.export(TASK, __doc__)
