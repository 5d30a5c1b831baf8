"""What the user sees on standard error: the log and progress bars."""

import logging
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from tqdm import tqdm

log = logging.getLogger("optotype")


def bar(items: Iterable[Any] | None, description: str, **options: Any) -> tqdm:
    """A progress bar with a time estimate. It shows only for slow work, and rarely in a log file."""
    interval = 0.5 if sys.stderr.isatty() or "ipykernel" in sys.modules else 30
    options.setdefault("disable", log.level > logging.WARNING)  # as on every host but the first
    return tqdm(
        items, description, delay=interval, mininterval=interval, maxinterval=60, smoothing=0.1, **options
    )


def byte_size(count: float) -> str:
    return tqdm.format_sizeof(count, "B")


def some_of(names: Sequence[str], limit: int = 5) -> str:
    """The first few names, for a message that must stay on one line."""
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest
