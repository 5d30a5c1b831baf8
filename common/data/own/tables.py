"""Tables as people and programs save them: CSV with any usual separator, and JSON Lines."""

import ast
import contextlib
import csv
import io
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import chardetng_py
import webencodings

from common.data.archives import Reader
from common.errors import UserError
from common.system.progress import log, some_of

SEPARATORS = ",;\t|"
MOST_TITLE_ROWS = 100
QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers")
NAMING = "Name the column with --config.data.columns={}=TITLE."


class Column(NamedTuple):
    """`names` are patterns for a header's lower-case letters and digits. An earlier one is preferred."""

    names: tuple[str, ...]
    required: bool = False
    is_text: bool = False  # prose, of which a row may have several
    title: str = ""  # if the user named it


Columns = Mapping[str, Column]


class NotATable(UserError):
    """The file may be sound, but it is not a list of labelled pictures."""


@dataclass(frozen=True, slots=True)
class Row:
    where: str  # for messages
    cells: Mapping[str, Sequence[str]]  # by column, without the blank ones
    picture: Callable[[str], Reader] | None = None  # if the table itself holds it; takes `where`

    def text(self, column: str) -> str:
        first, *others = self.cells.get(column) or [""]
        if others:
            raise self.fault(column, "has several values", "Give one")
        return first

    def digits(self, column: str) -> str:
        """With its leading zeros, and without what spreadsheets and data frames put around a number."""
        match = re.fullmatch(r"""'?([0-9]+)|="([0-9]+)"|([0-9]+)[.,]00?""", self.text(column))
        if not match:
            raise self.fault(column, "is not a whole number", "Write it in plain digits, such as 7")
        return match[match.lastindex or 0]

    def fault(self, column: str, cause: str, remedy: str) -> UserError:
        value = ", ".join(self.cells.get(column, ()))
        return UserError(f"{self.where}: the {column} {value[:60]!r} {cause}. {remedy}.")


def read(content: bytes, name: str, columns: Columns) -> list[Row]:
    """`name` stands for the file in messages."""
    if name.lower().endswith(SPREADSHEETS):
        raise NotATable(f"{name} is not text. Save it as CSV UTF-8.")
    text = decode(content, name)
    is_json = name.lower().endswith(".jsonl") or re.match(r'\s*(\[\s*)?\{\s*"', text)
    return [row for row in (_json_rows if is_json else _csv_rows)(text, name, columns) if row.cells]


def decode(content: bytes, name: str) -> str:
    try:  # as a browser does: by its byte-order mark, or else by its content
        text, encoding = webencodings.decode(content, chardetng_py.detect(content, allow_utf8=True), "strict")
    except (UnicodeDecodeError, LookupError) as error:
        raise NotATable(f"{name} is not text in a known encoding. Save it as UTF-8.") from error
    if not encoding.name.startswith("utf"):
        log.info("Read %s as %s. If its letters come out wrong, save it as UTF-8.", name, encoding.name)
    return text


def named(columns: Columns, setting: str, is_strict: bool) -> Columns:
    """`setting` is like `image=jpg,caption=prompt`. Unless strict, the usual titles serve as well."""
    changed = {}
    for pair in filter(None, map(str.strip, setting.split(","))):
        column, _, title = (part.strip() for part in pair.partition("="))
        if column not in columns or column in changed or not _plain(title):
            raise UserError(
                f"config.data.columns has {pair!r}. Write COLUMN=TITLE once for any of: {', '.join(columns)}."
            )
        about, names = columns[column], (_plain(title) + r"\d*" * columns[column].is_text,)
        changed[column] = (
            Column(names, True, about.is_text, title)
            if is_strict
            else about._replace(names=names + about.names)
        )
    return {**columns, **changed}


def chosen(header: Sequence[str], columns: Columns, name: str) -> list[str]:
    """The titles in `header` that stand for `columns`."""
    places = dict(_places(tuple(header), tuple(columns.items())))
    _require(places, columns, f"{name} has only {some_of(header, 12)}, and no")
    return [header[place] for found in places.values() for place in found]


def is_predictions(content: bytes) -> bool:
    """Whether it starts as the output of `predict` does, in any of its formats."""
    start, _ = webencodings.decode(content[: 1 << 16], "utf-8")  # PowerShell's > writes UTF-16
    forms = (
        r'[",;\t]*file[",;\t].*[",;\t]error\b',  # also as a spreadsheet or a data frame saves it again
        r'\{"file": .*"(confidence|error)": ',
        r'\[\s*\{\s*"image_id": [^,]*,\s*"caption": (?![^}]*"(image|file)\w*":)',
    )
    return any(re.match(form, start) for form in forms)


def cells(record: Mapping[str, Any], columns: Columns, where: str) -> dict[str, list[str]]:
    """The columns of a JSON-like record."""
    values = list(record.values())
    places = _places(tuple(record), tuple(columns.items()))
    _check_unambiguous(list(record), places, columns, where)
    return _cells(values, places, columns)


def _csv_rows(text: str, name: str, columns: Columns) -> Iterator[Row]:
    lines = io.StringIO(text, newline="")
    separator, number, header = _find_header(lines, name, columns)
    places = _places(tuple(header), tuple(columns.items()))
    _check_unambiguous(header, places, columns, f"{name}, row {number}")
    width = max(place for place, title in enumerate(header, 1) if title.strip())
    # In a plain text file, such as Kaggle's captions.txt, a caption runs to the end of its line.
    runs_on = name.lower().endswith(".txt") and any(
        columns[c].is_text and p == [width - 1] for c, p in places
    )
    try:
        for values in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
            if any(
                re.search(rf"(?i)[\r\n][^ {separator}]+\.(jpe?g|png|heic|webp)[{separator}]", v)
                for v in values
            ):
                raise csv.Error("a cell takes in the next rows")
            number += 1
            if any(map(str.strip, values[width:])):
                if not runs_on:
                    raise UserError(
                        f"{name}, row {number}: it has more cells than the header's {width}. "
                        f"Put quotes around text that has a {separator!r} in it."
                    )
                values[width - 1] = f"{separator} ".join(values[width - 1 :])
            if [value.lstrip("\ufeff") for value in values] != header:  # as where two files were joined
                yield Row(f"{name}, row {number}", _cells(values, places, columns))
    except csv.Error as error:
        raise UserError(
            f"{name}, row {number + 1}: a quotation mark is not closed, or text follows it ({error}). "
            'Put the whole cell in quotes, and write "" for a quote inside it.'
        ) from error


def _find_header(lines: io.StringIO, name: str, columns: Columns) -> tuple[str, int, list[str]]:
    """The separator, and the header's row number and cells. Leaves `lines` just after the header."""
    required = [column for column, about in columns.items() if about.required]
    for separator in SEPARATORS:
        lines.seek(0)
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            for number, header in enumerate(islice(rows, MOST_TITLE_ROWS), 1):
                if dict(_places(tuple(header), tuple(columns.items()))).keys() >= set(required):
                    return separator, number, header
        except csv.Error:
            continue
    first = lines.getvalue().strip()[:60].splitlines() or [""]
    titles = [columns[column].title or column for column in required]
    raise NotATable(
        f"{name} has no header row with the columns {' and '.join(titles)}: it starts with {first[0]!r}. "
        f"Make its first row {','.join(titles)}, or use --config.data.columns={required[-1]}=TITLE."
    )


def _json_rows(text: str, name: str, columns: Columns) -> Iterator[Row]:
    def parse(source: str, where: str) -> Any:
        try:
            return json.loads(source, parse_int=str, parse_float=str, parse_constant=lambda _: None)
        except (ValueError, RecursionError) as error:
            kind = UserError if name.lower().endswith("jsonl") else NotATable
            raise kind(f"{where} is not valid JSON ({error}). Write one object on each line.") from None

    if text.lstrip().startswith("["):
        records = {f"{name}, entry {number}": entry for number, entry in enumerate(parse(text, name), 1)}
    else:
        lines = {f"{name}, row {n}": line for n, line in enumerate(io.StringIO(text, newline=None), 1)}
        records = {where: parse(line, where) for where, line in lines.items() if line.strip()}
    seen: set[str] = set()
    for where, record in records.items():
        if not isinstance(record, dict):
            raise NotATable(f'{where} is not an object, such as {{"image": "a.jpg", ...}}.')
        row = Row(where, cells(record, columns, where))
        seen.update(row.cells)
        yield row
    _require(seen, columns, f"{name} has no")


def _require(present: Collection[str], columns: Columns, complaint: str) -> None:
    for column, about in columns.items():
        if about.required and column not in present:
            raise NotATable(f'{complaint} "{about.title or column}". {NAMING.format(column)}')


def _plain(title: str) -> str:
    return "".join(filter(str.isalnum, title.casefold()))


Places = Sequence[tuple[str, list[int]]]


@lru_cache(maxsize=64)
def _places(header: tuple[str, ...], columns: tuple[tuple[str, Column], ...]) -> Places:
    """Each column that the header has, and where."""
    titles = list(map(_plain, header))
    found = []
    for column, about in columns:
        matches = ([n for n, title in enumerate(titles) if re.fullmatch(name, title)] for name in about.names)
        if places := next(filter(None, matches), None):
            found.append((column, places))
    return found


def _check_unambiguous(header: Sequence[str], places: Places, columns: Columns, where: str) -> None:
    for column, found in places:
        if len(found) > 1 and not columns[column].is_text:
            titles = some_of([repr(header[place]) for place in found])
            raise UserError(
                f"{where}: each of the columns {titles} could be the {column}. {NAMING.format(column)}"
            )


def _cells(values: Sequence[Any], places: Places, columns: Columns) -> dict[str, list[str]]:
    found = {
        column: _texts([values[place] for place in found if place < len(values)], columns[column].is_text)
        for column, found in places
    }
    return {column: texts for column, texts in found.items() if texts}


def _texts(value: Any, is_text: bool) -> list[str]:
    if isinstance(value, str) and re.fullmatch(r"\s*\[.*\]\s*", value, re.DOTALL):
        value = _as_list(value.strip(), is_text)
    if isinstance(value, list):
        return [text for item in value for text in _texts(item, is_text)]
    if isinstance(value, dict):  # such as TFDS's {"id": 1, "text": "a dog"}
        keys = ("text", "raw", "caption", "path")
        return _texts(next((value[key] for key in keys if key in value), None), is_text)
    text = "" if value is None else str(value).strip()
    return [text] if text else []


def _as_list(text: str, is_text: bool) -> list[Any] | str:
    """A data frame's list, or else the text. In prose, brackets make a list only around quoted strings."""
    with contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        # NumPy prints no commas, and Python would join the strings.
        separated, strings = re.subn(rf"({QUOTED})\s*,?", r"\1,", text)
        value = ast.literal_eval(separated) if strings or not is_text else None
        if isinstance(value, list) and ... not in value:
            return value
    return text
