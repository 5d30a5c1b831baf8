"""Flickr8k, with its published train, dev and test splits."""

import re
from collections import defaultdict

from captioning.data.photos import Photo
from common.data.download import Remote
from common.data.files import Files
from common.data.own.tables import decode
from common.errors import UserError

RELEASE = "https://github.com/jbrownlee/Datasets/releases/download/Flickr8k"
# Checksums as the R package torchvision publishes them.
REMOTES = (
    Remote(f"{RELEASE}/Flickr8k_text.zip", 2_340_801, "md5:bf6c1abcb8e4a833b7f922104de18627"),
    Remote(f"{RELEASE}/Flickr8k_Dataset.zip", 1_115_419_746, "md5:f18a1e2920de5bd84dae7cf08ec78978"),
)
CAPTIONS = "Flickr8k.token.txt"
SPLIT_LISTS = {
    "train": "Flickr_8k.trainImages.txt",
    "validation": "Flickr_8k.devImages.txt",
    "test": "Flickr_8k.testImages.txt",
}


def read_tokens(content: bytes, name: str) -> dict[str, list[str]]:
    """Each photo's captions, from lines of `NAME#N CAPTION`, as Flickr30k has them too."""
    captions: dict[str, list[str]] = defaultdict(list)
    for number, line in enumerate(re.split(r"\r\n?|\n", decode(content, name)), 1):
        if parts := re.fullmatch(r"(.+?)#\d+(?:\s+(.*))?", line.strip()):
            captions[parts[1]] += filter(None, [parts[2]])
        elif line.strip():
            raise UserError(f"{name}, line {number}: expected NAME#N and a caption, not {line[:40]!r}.")
    return captions


def read(files: Files) -> list[Photo]:
    captions = read_tokens(files.read(CAPTIONS), CAPTIONS)
    split_of: dict[str, str] = {}
    for split, listing in SPLIT_LISTS.items():
        lines = decode(files.read(listing), listing).splitlines() if listing in files else []
        for name in filter(None, map(str.strip, lines)):
            if split_of.setdefault(name, split) != split:
                raise UserError(f"{name} is in both {SPLIT_LISTS[split_of[name]]} and {listing}. Keep one.")
    if not split_of:
        raise UserError(f"{files.label} has {CAPTIONS}, but no list of photos. Add {SPLIT_LISTS['train']}.")
    return [Photo(split, name, name, captions[name], files.reader(name)) for name, split in split_of.items()]
