"""Prints a caption for each picture."""

from common import cli

if __name__ == "__main__":
    cli.predict(
        "captioning",
        __doc__,
        attention={"metavar": "DIR", "help": "draw a heat map for each word here (spatial attention only)"},
    )
