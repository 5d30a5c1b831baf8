"""Keeps the rows of a long `predict` as they come, so that a stopped one goes on where it was."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import filelock

from common.errors import UserError
from common.serving.predictor import Predictor, Row
from common.system import cache
from common.system.progress import bar, log


@contextmanager
def complete(
    output: Path, predictor: Predictor[Any], files: Sequence[Path], model: str
) -> Iterator[Iterator[list[Row]]]:
    """Each file's rows, once all are known. `model` stands for all but the file that decides a row.

    The journal lies beside `output`, and is removed if the block ends well.
    """
    path = output.with_name(f"{output.name}.unfinished")
    with ExitStack() as stack:
        try:
            lock = stack.enter_context(cache.lock_for(output).acquire(blocking=False))
        except filelock.Timeout:
            raise UserError(f"Another process is writing {output}. Stop it, or wait for it.") from None
        journal = stack.enter_context(path.open("a+b"))
        places, keys = _read(journal, path, model), [_key(file) for file in files]
        left = {key: file for key, file in zip(keys, files, strict=True) if key not in places}
        if len(left) < len(set(keys)):
            log.info("Going on from %s, with %s of %s files left", path, f"{len(left):,}", f"{len(files):,}")
        answers = bar(predictor.file_rows([*left.values()]), "Predicting", total=len(left), unit="file")
        for key, rows in zip(left, answers, strict=True):
            places[key] = journal.tell()
            journal.write(json.dumps([key, rows]).encode() + b"\n")
            journal.flush()

        def rows_of(key: str) -> list[Row]:
            journal.seek(places[key])
            return json.loads(journal.readline())[1]

        yield map(rows_of, keys)
        path.unlink()
        Path(lock.lock_file).unlink(missing_ok=True)


def _read(journal: BinaryIO, path: Path, model: str) -> dict[str, int]:
    """Where each file's rows lie. Files that failed are left out, to be tried again."""
    head, places = json.dumps({"optotype_model": model}).encode() + b"\n", {}
    journal.seek(0)
    if not head.startswith(journal.readline()):
        raise UserError(
            f"{path} has the rows of another model, or of other options. "
            "Give those again to finish it, or delete it."
        )
    if journal.tell() < len(head):
        journal.truncate(0)
        journal.write(head)
    end = journal.seek(len(head))
    with suppress(ValueError):  # a kill may have cut the last line short
        while (line := journal.readline()).endswith(b"\n"):
            key, rows = json.loads(line)
            if not any("error" in row for row in rows):
                places[key] = end
            end += len(line)
    journal.truncate(journal.seek(end))
    return places


def _key(file: Path) -> str:
    """Changes when the file does."""
    with suppress(OSError):
        status = file.stat()
        return cache.digest(str(file), str(file.absolute()), status.st_size, status.st_mtime_ns)
    return cache.digest(str(file))
