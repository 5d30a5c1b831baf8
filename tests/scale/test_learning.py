"""Among a real network's activations, rounding soon switches a ReLU, and two layouts' weights drift apart.

Until a reader has learned its task, its scores then differ as two seeds' do. So these learn theirs whole.
"""

import pytest

from common.config import flatten
from tests.scale.cases import train_here, words
from tests.svhn.format1 import write_split

NUMBERS = ["0", "10", "7", "5", "38", "429"]
LEARNING = {
    "data.synthetic_share": 0,
    "model.channels": "8,16,24,32,64",
    "model.dropout": 0,
    "epochs": 40,
    "optimizer.name": "muon",
    "optimizer.learning_rate": 0.02,
    "optimizer.schedule": "linear",
    "average_decay": 0,
}


def test_a_reader_of_full_size_crops_reaches_the_same_scores_on_four_devices(read, command, tmp_path):
    write_split(tmp_path / "photos/train", NUMBERS * 12)
    write_split(tmp_path / "photos/test", NUMBERS)
    changes = LEARNING | {"data.source": tmp_path / "photos"}
    done = command(*words("svhn", tmp_path / "four", changes), JAX_NUM_CPU_DEVICES="4")
    assert done.returncode == 0 and "4 x cpu" in done.stderr, done.stderr
    four, one = (read(run)[1] for run in (tmp_path / "four", train_here("svhn", tmp_path / "one", changes)))
    assert one["test"]["sequence_accuracy"] == 1
    assert dict(flatten(four)) == pytest.approx(dict(flatten(one)), abs=0.02)
