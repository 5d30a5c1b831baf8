"""The ways in which rows, tables and folders name a split."""

import re
from dataclasses import replace
from pathlib import PurePosixPath

from common.data.own.tables import Row

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def with_set_as_split(row: Row) -> Row:
    """A column called `set` is the split only if it holds a split's name."""
    is_split = row.text("set").lower() in SPLIT_NAMES
    return replace(row, cells={"split": row.cells["set"], **row.cells}) if is_split else row


def split_of_row(row: Row) -> str:
    if row.text("split").lower() not in SPLIT_NAMES:
        raise row.fault("split", "is unknown", "Write train, validation or test in every row")
    return SPLIT_NAMES[row.text("split").lower()]


def named_split(table: PurePosixPath, root: PurePosixPath) -> str:
    words = re.findall("[a-z]+", str(table.relative_to(root)).lower())
    return next((SPLIT_NAMES[word] for word in reversed(words) if word in SPLIT_NAMES), "")


def split_of_folder(name: str) -> str:
    """Also for such names as val2017 and test_set."""
    return SPLIT_NAMES.get(re.sub(r"[ _-]?(\d+|set|data|images)$", "", name.lower()), "")
