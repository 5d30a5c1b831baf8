import os
import random
import time

import pytest

from common import cache as command
from common.data.dataset import Example, prepare
from common.data.download import Remote
from common.data.files import Files

PICTURES = [random.Random(n).randbytes(50_000) for n in range(30)]
pytestmark = pytest.mark.usefixtures("empty_cache")


def album(caption, rows=range(20)):
    examples = [Example("train", {"image": PICTURES[n], "caption": f"{caption} {n}"}) for n in rows]
    data = prepare("album", [caption, list(rows)], {"image": "image", "caption": "text"}, lambda: examples)
    assert list(data["train"]) == [example.record for example in examples]
    return data


def size():
    return sum(entry.size for entry in command.entries())


def run(capsys, *words):
    command.main.__wrapped__(words)
    return capsys.readouterr().out.splitlines()[1:-1]


def test_an_edit_stores_only_the_pictures_that_are_new():
    album("a dog")
    for caption, rows, new in [
        ("a cat", range(20), 0),
        ("a cat", range(29, 4, -1), 10),
        ("a cow", range(30), 0),
    ]:
        before = size()
        album(caption, rows)
        assert size() - before < (new + 4) * 50_000  # an ArrayRecord file has at least 128 kB


def test_pruning_spares_what_is_in_use_or_recent(empty_cache, server, capsys):
    server.files["a.txt"] = b"text"
    album("a dog")
    running, files = album("a cat"), Files.remote("a", [Remote(f"{server.url}/a.txt", 4)])
    files.paths()
    album("a cow", [25])
    assert not any("removed" in line for line in run(capsys, "--prune"))
    for path in empty_cache.rglob("*"):
        os.utime(path, (0, time.time() - 40 * 86400))
    album("a hen", [26])
    listing = run(capsys)
    assert listing[0].split()[0].endswith("MB") and sum("in use" in line for line in listing) == 4
    assert sum("removed" in line for line in run(capsys, "--prune")) == 3  # two summaries, and the cow
    assert [record["image"] for record in running["train"].take([3, 4])] == PICTURES[3:5]
    assert files.read("a.txt") == b"text"
    del running, files
    run(capsys, "--prune", "--days=0")
    assert not command.entries()


def test_a_data_set_is_prepared_again_if_its_pictures_were_pruned(capsys):
    first = album("a dog")["train"].folder
    album("a cat")
    (line,) = run(capsys, "--prune", f"datasets/{first.name}")
    assert "removed" in line and not first.exists()
    album("a cat")
