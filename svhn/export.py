"""Writes a model on its own: as a folder for someone else, or for ONNX Runtime."""

from common import cli
from svhn.task import TASK

if __name__ == "__main__":
    cli.export(TASK, __doc__)
