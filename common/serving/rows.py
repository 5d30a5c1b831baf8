"""The input and output of `predict`: finding the pictures, and printing a row for each."""

import csv
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from common.data import images
from common.data.files import walk
from common.errors import UserError
from common.serving.predictor import Predictor
from common.system.progress import log, some_of

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def find_pictures(paths: Sequence[Path]) -> list[Path]:
    """Files are taken as given; folders are searched, at any depth, for names that pictures have."""
    pictures: list[Path] = []
    for path in paths:
        if not path.is_dir():
            pictures.append(path)
            continue
        files = list(walk(path))
        pictures += [file for file in files if file.suffix.lower() in images.SUFFIXES]
        if others := [file.name for file in files if file.suffix.lower() not in images.SUFFIXES]:
            log.info("Not named like pictures, so left out of %s: %s", path, some_of(others))
    if not pictures:
        raise UserError(f"There are no pictures in {some_of([str(path) for path in paths])}.")
    return pictures


def print_predictions(predictor: Predictor[Any], files: Sequence[Path], row_format: str) -> int:
    """Prints each row as soon as it is ready. Returns the number of files that could not be read."""
    table = csv.DictWriter(
        sys.stdout, ["file", *predictor.columns, "error", *predictor.later_columns], extrasaction="ignore"
    )
    if row_format == "csv":
        table.writeheader()
    failures = 0
    for file, outcome in zip(files, predictor.stream(files), strict=True):
        failures += isinstance(outcome, UserError)
        row = {"file": str(file)} | ({"error": str(outcome)} if isinstance(outcome, UserError) else outcome)
        if row_format == "csv":
            table.writerow({column: _cell(value) for column, value in row.items()})
        else:
            print(json.dumps(row))
        sys.stdout.flush()
    return failures


def _cell(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return json.dumps(value)
    if not isinstance(value, str):
        return value
    text = os.fsencode(value).decode(errors="backslashreplace")  # a file's name need not be valid UTF-8
    return "'" + text if text.startswith(FORMULA_STARTS) else text  # or a spreadsheet would run it
