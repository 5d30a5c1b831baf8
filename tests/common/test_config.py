import json

import pytest

from captioning.config import default_config
from common import config as configs
from common.errors import UserError


def load(spec="configs/attn.py", **overrides):
    return configs.load(spec, {k.replace("__", "."): v for k, v in overrides.items()}, default_config())


def test_variants_and_overrides():
    config = load("configs/attn.py:resnet152", epochs="0.5", encoder__cache="False", data__source="007")
    assert (config.name, config.encoder.name) == ("attn-resnet152", "resnet152")
    assert (config.epochs, config.encoder.cache, config.data.source) == (0.5, False, "007")


def test_a_bundled_config_is_found_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load().model.attention == "channel"


def test_a_stored_config_repeats(tmp_path):
    config = load(seed="3")
    (tmp_path / "config.json").write_text(json.dumps(config.to_dict()))
    config.log.repeats = str(tmp_path)
    assert load(str(tmp_path / "config.json")).to_dict() == config.to_dict()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"learning_rate": "1"}, "Did you mean .*optimizer.learning_rate"),
        ({"batch_size": "many"}, "like 128, not 'many'"),
        ({"epochs": "nan"}, "above 0"),
        ({"optimizer__name": "lion"}, "one of sgd"),
        ({"spec": "configs/absent.py"}, "attn.py"),
        ({"spec": "configs/demo.py:large"}, "no variants"),
        ({"spec": "configs/mnist_ridge.py"}, "for the task mnist"),
    ],
)
def test_mistakes_are_explained(arguments, message):
    with pytest.raises(UserError, match=message):
        load(**arguments)
