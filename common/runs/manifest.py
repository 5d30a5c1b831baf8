"""The two files by which a run folder or a model folder is recognised. This module needs no JAX."""

from pathlib import Path
from typing import Any

from common.config.loading import S, read_json
from common.errors import UserError

MANIFEST_FILE, CONFIG_FILE = "manifest.json", "config.json"
CARD_FILE, TERMS_FILE = "README.md", "terms.json"
RUN_FORMAT, MODEL_FORMAT = "optotype", "optotype-model"
FORMAT_VERSION = 2  # in version 1, the model's files lie in the run folder itself


def read(folder: Path, kind: type[S]) -> tuple[S, dict[str, Any]]:
    """The folder's settings and its manifest."""
    manifest = read_json(folder / MANIFEST_FILE) if (folder / MANIFEST_FILE).is_file() else {}
    version = manifest.get("format_version")
    if manifest.get("format") not in (RUN_FORMAT, MODEL_FORMAT) or not isinstance(version, int):
        raise UserError(
            f"{folder} is not a run folder or a model folder. Give one that train wrote, such as runs/NAME."
        )
    if version > FORMAT_VERSION:
        raise UserError(f"{folder} was written by a newer optotype. Upgrade to open it.")
    # Version 1 stored misspelt settings too, and trained without them.
    settings = kind.read(read_json(folder / CONFIG_FILE), folder, lenient=version == 1)
    return (settings if version == 1 else settings.checked()), manifest
