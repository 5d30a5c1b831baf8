import json
import sys
from dataclasses import field
from pathlib import Path

import pytest

from captioning.config import Settings
from common import config as configs
from common.config import parts
from common.config.fields import Options, Text
from common.errors import UserError
from mnist import config as mnist_config
from mnist import task as mnist_task
from svhn import config as svhn_config
from svhn import task as svhn_task


def load(spec="configs/attn.py", **overrides):
    return configs.load(spec, {k.replace("__", "."): v for k, v in overrides.items()}, Settings)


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
    config = config.updated({"log.repeats": tmp_path})
    assert load(str(tmp_path / "config.json")).to_dict() == config.to_dict()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"learning_rate": "1"}, "Did you mean .*optimizer.learning_rate"),
        ({"batch_size": "many"}, "like 128, not 'many'"),
        ({"epochs": "nan"}, "above 0"),
        ({"optimizer__name": "lion"}, "one of sgd"),
        ({"optimizer": "adam"}, "Did you mean optimizer.name"),
        ({"data__source": "gs://bucket/photos"}, "config.data.source is an address"),
        ({"spec": "configs/absent.py"}, "attn.py"),
        ({"spec": "configs/demo.py:large"}, "no variants"),
        ({"spec": "configs/mnist_ridge.py"}, "for the task mnist"),
    ],
)
def test_mistakes_are_explained(arguments, message):
    with pytest.raises(UserError, match=message):
        load(**arguments)


@pytest.mark.parametrize("task", ["captioning", "svhn", "mnist"])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("config.epoch = 1", "no setting config.epoch. Did you mean epochs"),
        ("config.optimizer.rate = 1", "no setting config.optimizer.rate"),
        ("config.optimiser.name = 'sgd'", "line 4: AttributeError"),
        ("config.epochs = 'three'", "line 4: TypeError"),
        ("config.optimizer.schedule = 'cosin'", "one of constant"),
        ("config = None", "return config"),
    ],
)
def test_a_mistake_in_a_config_file_is_named(tmp_path, task, line, message):
    start = "config = default_config('mlp')" if task == "mnist" else "config = default_config()"
    lines = [f"from {task}.config import default_config", "def get_config():", start, line, "return config"]
    (tmp_path / "mine.py").write_text("\n".join([*lines[:2], *(f"    {each}" for each in lines[2:])]))
    with pytest.raises(UserError, match=message):
        configs.load(str(tmp_path / "mine.py"), {}, sys.modules[f"{task}.config"].Settings)


@pytest.mark.parametrize(
    ("train", "config"),
    [
        (mnist_task.train, lambda: mnist_config.default_config("mlp")),
        (svhn_task.train, svhn_config.default_config),
    ],
)
def test_training_from_python_has_the_commands_checks(train, config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    misspelt, unknown = config(), config()
    misspelt.optimizer.schedule, unknown.epoch = "cosin", 1
    for wrong, workdir, message in [
        (misspelt, "run", "one of constant"),
        (unknown, "run", "no setting config.epoch"),
        (config(), "gs://bucket/run", "Mount the bucket"),
        (config(), Path("s3://bucket/run"), "Mount the bucket"),
    ]:
        with pytest.raises(UserError, match=message):
            train(wrong, workdir)
    assert not list(tmp_path.iterdir())


def test_options_take_any_names_and_all_of_them_count():
    class Mine(Settings):
        options: Options = field(default_factory=dict)

    settings = Mine().updated(
        {"options": {"weights": [1, 2]}, "options.kind": Text("wide"), "options.n": Text("3")}
    )
    assert settings.checked().decisive()["options"] == {"weights": (1, 2), "kind": "wide", "n": 3}


def test_an_option_that_is_a_dictionary_survives_being_stored():
    given = load(model__options="{'sizes': {'first': 1}}", model__options__sizes__last="2")
    stored = Settings.read(json.loads(json.dumps(given.to_dict())))
    assert given.model.options == stored.model.options == {"sizes": {"first": 1, "last": 2}}


def test_a_part_is_never_imported_because_a_setting_names_it(tmp_path, monkeypatch):
    (tmp_path / "their_part.py").write_text("class Mine(dict): pass")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UserError, match="--import=their_part"):
        parts.find("their_part:Mine", dict)
    assert "their_part" not in sys.modules
    parts.import_modules(["their_part"])
    assert parts.find("their_part:Mine", dict) is sys.modules["their_part"].Mine
    with pytest.raises(UserError, match="not a subclass"):
        parts.find("os:system", dict)
