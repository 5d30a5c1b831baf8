"""ONNX files, through the manual's programs. `make test-install` has the extra that these need."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import captioning
import mnist
from captioning.data import scenes
from captioning.task import TASK as CAPTIONING
from common.errors import UserError
from common.serving.predictor import Graph
from mnist.task import TASK as MNIST

jax2onnx = pytest.importorskip("jax2onnx", reason='needs pip install ".[onnx]"')

WITHOUT_JAX = "import sys; sys.modules.update(jax=None, flax=None, common=None)\n"


def run_manual(word, folder, files):
    page = (Path(__file__).parents[2] / "docs/deploy.md").read_text()
    (program,) = [code for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if word in code]
    done = subprocess.run([sys.executable, "-c", WITHOUT_JAX + program, folder, *files], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_a_captioner_gives_the_products_captions(tmp_path):
    _, model = captioning.fit("configs/demo.py", tmp_path / "run", data__demo_scenes=400, epochs=3)
    files = [tmp_path / f"{index}.jpg" for index in range(11)]
    for index, file in enumerate(files):
        scenes.draw(scenes.scene("new", index)).resize((500, 400)).save(file)
    rows = run_manual("caption", CAPTIONING.export(tmp_path / "run", tmp_path / "onnx", "onnx"), files)
    assert "for ONNX Runtime" in (tmp_path / "onnx/README.md").read_text()
    expected = model.predict(files)
    assert [row["caption"] for row in rows] == [row["caption"] for row in expected]
    assert len({row["confidence"] for row in expected}) > 5
    np.testing.assert_allclose(*([row["confidence"] for row in each] for each in (rows, expected)), atol=1e-3)


def test_the_ready_digit_reader_gives_the_products_digits(tmp_path):
    files = [*sorted(Path(mnist.__file__).parent.glob("ui/examples/*")), tmp_path / "blank.png"]
    Image.new("L", (90, 40), 200).save(files[-1])
    rows = run_manual("digit", MNIST.export(None, tmp_path / "onnx", "onnx"), files)
    expected = [row["digit"] for row in mnist.load().predict(files)]
    assert [row["digit"] for row in rows] == expected and len({*expected}) == 4 and expected[-1] is None


def test_a_conversion_that_changes_the_answers_is_refused(tmp_path, monkeypatch):
    from common.serving import onnx_export

    convert = jax2onnx.to_onnx
    monkeypatch.setattr(jax2onnx, "to_onnx", lambda f, *a, **k: convert(lambda x: [-f(x)[0]], *a, **k))
    with pytest.raises(UserError, match="gives other mean"):
        onnx_export.write(Graph(lambda pixels: {"mean": (pixels / 255).mean(1)}, (4,), {}), tmp_path)
