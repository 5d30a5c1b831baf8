import numpy as np
import pytest

from common.data.dataset import Example, Skipped, Tensor, prepare
from common.errors import UserError

FIELDS = {
    "image": "image",
    "name": "text",
    "captions": "texts",
    "label": Tensor((), np.int64),
    "pixels": Tensor((2, 2), np.uint8),
    "boxes": Tensor((None, 4), np.float32),
}
pytestmark = pytest.mark.usefixtures("empty_cache")


def record(index):
    return {
        "image": bytes([index % 256, 0, 0]),
        "name": f"00{index}",
        "captions": ["café", "猫"][: 1 + index % 2],
        "label": index,
        "pixels": np.full((2, 2), index % 256, np.uint8),
        "boxes": np.ones((index % 3, 4), np.float32),
    }


def read(count=300):
    yield Skipped("a.jpg is empty.")
    yield from (Example("train" if index else "test", record(index)) for index in range(count))


def test_records_come_back_as_written():
    data = prepare("toy", 1, FIELDS, read)
    assert data.skipped == ["a.jpg is empty."]
    np.testing.assert_equal(list(data["train"]), [record(index) for index in range(1, 300)])
    assert data["train"].column("name")[:2] == ["001", "002"]
    doubled = data["train"].arrays("doubled", lambda record: {"label": 2 * record["label"]})
    np.testing.assert_array_equal(doubled["label"], 2 * np.arange(1, 300))
    with pytest.raises(UserError, match="It has: test, train"):
        data["validation"]


def test_the_fingerprint_follows_content_and_the_source_is_read_once():
    first = prepare("toy", 1, FIELDS, read)
    assert prepare("toy", 1, FIELDS, lambda: pytest.fail("read again")).fingerprint == first.fingerprint
    assert prepare("toy", 2, FIELDS, read).splits == first.splits  # one copy on disk, too
    assert prepare("toy", 3, FIELDS, lambda: read(299)).fingerprint != first.fingerprint


def test_an_interrupted_preparation_leaves_nothing(empty_cache):
    def interrupted():
        yield from read()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        prepare("toy", 1, FIELDS, interrupted)
    assert not [path for path in (empty_cache / "datasets").iterdir() if path.is_dir()]
    assert len(prepare("toy", 1, FIELDS, read)["train"]) == 299
