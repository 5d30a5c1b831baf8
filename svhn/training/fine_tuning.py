"""Starting from an earlier run or model: its network, its weights, and what comes with them."""

from typing import NamedTuple

from common.nn.compute import Variables
from common.runs import publishing, seen
from common.runs.folder import Folder
from svhn.config import Settings

# The settings that decide the weights' shapes and meaning.
ARCHITECTURE = ("model.size", "model.variant", "model.channels", "model.depth", "search.channels")


class Parent(NamedTuple):
    settings: Settings
    variables: Variables
    fingerprint: str
    trained_on: seen.Hashes | None  # a model folder does not tell
    terms: list[str]

    def lend_architecture(self, settings: Settings) -> Settings:
        kind = self.settings.model.kind
        settings.require("model.kind", settings.model.kind == kind, f"as in init_from: use svhn_{kind}.py")
        # The report's network has a head for each digit. The others read any number of them.
        keys = [*ARCHITECTURE, "max_digits"] if kind == "report" else ARCHITECTURE
        settings = settings.updated({key: self.settings[key] for key in keys})
        return settings.with_room_for(settings.max_digits)


def read_parent(path: str) -> Parent:
    folder = Folder.open(path, Settings)
    model = folder.model
    terms = publishing.read_terms(model)
    return Parent(
        folder.settings, model.load_arrays(), model.weights_digest(), seen.read(folder).get("pictures"), terms
    )
