"""A model apart from its run: written for someone else, or fetched from the model hub."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from common.config.shared import HUB_PREFIX
from common.errors import UserError, first_line
from common.runs.manifest import CARD_FILE, CONFIG_FILE, FORMAT_VERSION, MANIFEST_FILE, MODEL_FORMAT
from common.system.progress import log

if TYPE_CHECKING:
    from common.runs.folder import Folder

MODEL_FILES = ("*.json", "*.safetensors")  # with its card, all that a model folder has
ONNX_PREFACE = (
    "> This folder is for ONNX Runtime, as optotype's docs/deploy.md shows. Below is the card of the model\n"
    "> folder that it was made from, whose files and command do not apply here.\n\n"
)


def download(address: str) -> Path:
    """The folder of `hf://USER/NAME[@REVISION]`, with all its files from one commit."""
    import huggingface_hub as hub

    parts = re.fullmatch(rf"{HUB_PREFIX}([\w.-]+/[\w.-]+)(?:@(\S+?))?/?", address)
    if not parts:
        raise UserError(
            f"{address} is not a model on the hub. Write hf://USER/NAME or hf://USER/NAME@REVISION."
        )
    name, revision = parts.groups()
    try:
        # The manifest comes first, so that another library's model is refused before its weights arrive.
        commit = Path(hub.hf_hub_download(name, MANIFEST_FILE, revision=revision)).parent.name
        folder = hub.snapshot_download(name, revision=commit, allow_patterns=[*MODEL_FILES, CARD_FILE])
    except Exception as error:  # the hub passes on the errors of whichever HTTP library it uses
        cause = first_line(error)
        raise UserError(
            f"Could not get {address} ({cause}). Check its name, its revision and the network, "
            "and that it is a model folder of optotype."
        ) from error
    if revision != commit:
        log.info("Using %s%s@%s", HUB_PREFIX, name, commit)
    return Path(str(folder))


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """An empty folder that becomes `path` once it is whole."""
    from common.data.files import is_hidden

    if path.exists() and not (path.is_dir() and all(is_hidden(each.name) for each in path.iterdir())):
        raise UserError(f"{path} already holds something. Give a new or empty folder.")
    path.parent.mkdir(parents=True, exist_ok=True)
    # A mount's parent is often read-only.
    with TemporaryDirectory(prefix=".export-", dir=path if path.exists() else path.parent) as scratch:
        (filled := Path(scratch, "model")).mkdir()
        yield filled
        path.mkdir(exist_ok=True)  # and not replaced, since it may be the working directory or a mount
        for file in filled.iterdir():
            shutil.move(file, path)


def copy_card(model: "Folder[Any]", destination: Path, preface: str = "") -> None:
    """A run that is unfinished, or of format version 1, has none yet."""
    from common.runs.publishing import card_from_results

    card = model.path / CARD_FILE
    has_card = card.exists() and not model.is_run
    content = card.read_bytes() if has_card else card_from_results(model)
    (destination / CARD_FILE).write_bytes(preface.encode() + content)


def copy_model(model: "Folder[Any]", version_1_files: Sequence[str], destination: Path) -> None:
    """A run of format version 1 has its model among private files."""
    from common.runs.folder import MODEL_FILE, as_json

    for pattern in (MODEL_FILE, *version_1_files) if model.is_run else MODEL_FILES:
        for file in model.path.glob(pattern):
            shutil.copyfile(file, destination / file.name)
    manifest = {"format": MODEL_FORMAT, "format_version": FORMAT_VERSION}
    (destination / MANIFEST_FILE).write_bytes(as_json(manifest))
    (destination / CONFIG_FILE).write_bytes(as_json(model.settings.without_local_paths().to_dict()))
