import hashlib
import socket

import huggingface_hub as hub
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import save_file

from captioning.models.encoders import weights
from captioning.models.encoders.checkpoint import Checkpoint
from captioning.models.encoders.spec import declared
from captioning.models.encoders.vgg import STAGES
from common.data.hub import Weights, locate
from common.errors import UserError
from tests.captioning.encoders import cases


@pytest.fixture(scope="module")
def tensors():
    return cases.random_resnet("resnet18")


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "model.safetensors"

    def save(tensors):
        save_file(tensors, path)
        return locate(str(path))

    yield save
    path.unlink()


@pytest.fixture
def unreachable_hub(tmp_path, monkeypatch):
    """An empty hub cache, which is returned, and a hub at a loopback port where nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/model.safetensors"
        monkeypatch.setattr(hub, "hf_hub_url", lambda *_, **__: url)
        monkeypatch.setattr(hub, "hf_hub_download", lambda *_, **__: pytest.fail("would retry for long"))
        monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path))
        yield tmp_path


def test_a_file_and_its_folder_give_the_same_fingerprint_of_the_content(saved):
    located = saved({"a": np.ones(3)})
    assert located.fingerprint == hashlib.sha256(located.path.read_bytes()).hexdigest()
    assert locate(str(located.path.parent)) == located


@pytest.mark.parametrize("name", ["absent.safetensors", "folder/absent.safetensors", "/no/such/folder", ""])
def test_a_missing_file_is_named(name):
    with pytest.raises(UserError, match="No weights at"):
        locate(name)


def test_without_a_network_the_error_is_one_line_with_a_remedy(unreachable_hub):
    with pytest.raises(UserError, match=r"^Could not get .* owner/model .*and the network\.$"):
        locate("owner/model")


@pytest.mark.parametrize("linked", [True, False])
def test_without_a_network_the_cache_of_the_hub_is_used(unreachable_hub, linked):
    commit, digest = "c" * 40, hashlib.sha256(b"content").hexdigest()
    model = unreachable_hub / "models--owner--model"
    path = model / "snapshots" / commit / "model.safetensors"
    stored = model / "blobs" / digest if linked else path
    for file in (path, stored, model / "refs" / "main"):
        file.parent.mkdir(parents=True, exist_ok=True)
    (model / "refs" / "main").write_text(commit)
    stored.write_bytes(b"content")
    if linked:
        path.symlink_to(stored)
    assert (
        locate("owner/model")
        == locate("owner/model", commit)
        == Weights((path,), "owner/model", commit, digest)
    )
    with pytest.raises(UserError, match="Could not get"):
        locate("owner/model", "another-branch")


@pytest.mark.parametrize(
    ("architecture", "changes", "message"),
    [
        ("resnet34", {}, "lacks 'layer1.2"),
        ("vgg16", {}, "does not fit vgg16"),
        ("siglip", {}, "does not fit siglip"),
        ("tiny", {}, "takes no pretrained weights"),
        ("resnet18", {"layer1.2.conv1.weight": np.ones(1)}, "also has 'layer1.2"),
        ("resnet18", {"conv1.weight": np.ones((64, 1, 7, 7))}, r"has shape \(7, 7, 1, 64\)"),
        ("resnet18", {"bn1.bias": np.full(64, np.nan)}, "not finite"),
    ],
)
def test_unsuitable_weights_are_refused(saved, tensors, architecture, changes, message):
    with pytest.raises(UserError, match=message):
        weights.load(declared(architecture), saved(tensors | changes))


def test_a_resnet_without_a_shortcut_is_refused(saved, tensors):
    located = saved({name: value for name, value in tensors.items() if "layer2.0.downsample" not in name})
    with pytest.raises(UserError, match="shortcut"):
        weights.load(declared("resnet18"), located)


def test_a_truncated_file_is_refused(saved):
    located = saved({"a": np.ones(100)})
    located.path.write_bytes(located.path.read_bytes()[:-8])
    with pytest.raises(UserError, match="not a readable safetensors file"):
        weights.load(declared("resnet18"), located)


def test_bfloat16_weights_load_as_float32(saved, tensors):
    halved = {name: value.astype(jnp.bfloat16) for name, value in tensors.items()}
    found = weights.load(declared("resnet18"), saved(halved))
    expected = weights.load(
        declared("resnet18"), saved({name: value.astype(np.float32) for name, value in halved.items()})
    )
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), found, expected)


def test_vgg_reads_the_names_of_torchvision_as_it_does_those_of_timm():
    def convert(dense_layers):
        random = np.random.default_rng(0)
        shapes = {f"features.{n}": (2, 2, 3, 3) for _, places in STAGES for n in places} | dense_layers
        tensors = {f"{name}.weight": random.random(shape) for name, shape in shapes.items()}
        tensors |= {f"{name}.bias": random.random(shape[0]) for name, shape in shapes.items()}
        checkpoint = Checkpoint(tensors, tensors.get)
        params = declared("vgg16").module().convert(checkpoint)
        assert not checkpoint.unread
        return params

    timm = convert({"pre_logits.fc1": (4, 2, 7, 7), "pre_logits.fc2": (4, 4, 1, 1), "head.fc": (3, 4)})
    torchvision = convert({"classifier.0": (4, 98), "classifier.3": (4, 4), "classifier.6": (3, 4)})
    jax.tree.map(np.testing.assert_array_equal, timm, torchvision)
