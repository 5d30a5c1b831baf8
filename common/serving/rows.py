"""The output of `predict`."""

import csv
import io
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from common.errors import UserError
from common.serving import journal
from common.serving.predictor import Predictor, Row
from common.system import cache

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

Writer = Callable[[Iterable[Row], Predictor[Any], TextIO], None]


def write_jsonl(rows: Iterable[Row], _: Predictor[Any], file: TextIO) -> None:
    for row in rows:
        print(json.dumps(row), file=file, flush=True)


def write_csv(rows: Iterable[Row], predictor: Predictor[Any], file: TextIO) -> None:
    columns = ["file", *predictor.columns, "error", *predictor.later_columns, "note"]
    table = csv.DictWriter(file, columns, extrasaction="ignore")
    table.writeheader()
    for row in rows:
        table.writerow({column: csv_cell(value) for column, value in row.items()})
        file.flush()


WRITERS: dict[str, Writer] = {"jsonl": write_jsonl, "csv": write_csv}


def deliver(
    predictor: Predictor[Any],
    files: Sequence[Path],
    write: Writer = write_jsonl,
    output: Path | None = None,
    options: Mapping[str, Any] | None = None,
) -> int:
    """Prints each row when it is ready, or writes `output` whole. Returns the number of unreadable files."""
    failures = 0

    def counted(answers: Iterable[list[Row]]) -> Iterator[Row]:
        nonlocal failures
        for rows in answers:
            failures += any("error" in row for row in rows)
            yield from rows

    if output is None:
        write(counted(predictor.file_rows(files)), predictor, sys.stdout)
        return failures
    with journal.complete(
        output, predictor, files, cache.digest(predictor.folder.digest(), options)
    ) as answers:
        text = io.StringIO(newline="")
        write(counted(answers), predictor, text)
        check_is_new(output)  # again, since hours may have passed
        cache.write_atomically(output, text.getvalue().encode())
    return failures


def check_is_new(output: Path) -> None:
    if output.exists():
        raise UserError(f"{output} exists already. Move it away, or give another --output.")


def csv_cell(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return json.dumps(value)
    if not isinstance(value, str):
        return value
    # A file's name need not be valid UTF-8.
    text = value.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return "'" + text if text.startswith(FORMULA_STARTS) else text  # or a spreadsheet would run it
