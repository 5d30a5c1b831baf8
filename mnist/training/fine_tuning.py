"""Starting the photo network from an earlier one."""

from typing import NamedTuple

from common.errors import UserError
from common.nn.compute import Variables
from common.runs import publishing, seen
from common.runs.folder import Folder
from mnist.config import READY, PhotoSettings, Settings


class Parent(NamedTuple):
    variables: Variables
    width: int
    fingerprint: str
    seen: dict[str, seen.Hashes]
    terms: list[str]


def read(settings: Settings) -> Parent | None:
    if not (isinstance(settings, PhotoSettings) and settings.init_from):
        return None
    folder = Folder.open(READY if settings.init_from == "ready" else settings.init_from, Settings)
    if not isinstance(folder.settings, PhotoSettings):
        raise UserError(
            f"config.init_from holds a model of the method {folder.settings.method}. "
            'Give one of mnist_photo.py, or "ready".'
        )
    model = folder.model
    return Parent(
        model.load_arrays(),
        folder.settings.photo.width,
        model.weights_digest(),
        seen.read(folder),
        publishing.read_terms(model),
    )
