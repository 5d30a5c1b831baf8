"""Prints a caption for each picture."""

from captioning.task import TASK
from common import cli

if __name__ == "__main__":
    cli.predict(
        TASK,
        __doc__,
        attention={"metavar": "DIR", "help": "draw a heat map for each word here, if the model can"},
    )
