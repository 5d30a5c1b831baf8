import json
import os
import shutil

import pytest
from pycocoevalcap.spice import spice

from captioning.metrics import java
from captioning.score import score_files
from common.errors import UserError

CANDIDATES, REFERENCES = ["A dog's ball.", "Cats"], [["A dog runs.", "The ball!"], ["Two cats"]]


@pytest.fixture
def fake_java(tmp_path, monkeypatch):
    def install(script):
        (tmp_path / "java").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "java").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    return install


@pytest.mark.skipif(not shutil.which("java"), reason="METEOR needs Java")
def test_meteor_on_real_captions_is_pycocoevalcaps_with_its_own_tokenizer(real_data):
    scores = score_files(
        real_data / "scoring/references.json", real_data / "scoring/results.json", ["meteor"]
    )
    assert scores["meteor"] == pytest.approx(0.17362097387200717, abs=1e-9)


def test_spice_is_handed_the_tokens_and_its_scores_are_averaged(fake_java, tmp_path, monkeypatch):
    monkeypatch.setattr(spice, "get_stanford_models", lambda: None)
    monkeypatch.setattr(spice, "__file__", str(tmp_path / "spice.py"))
    answer = json.dumps([{"image_id": n, "scores": {"All": {"f": f}}} for n, f in enumerate([0.25, 0.5])])
    fake_java(f"""cp "$4" given.json; echo '{answer}' > "$8" """)
    assert java.score("spice", CANDIDATES, REFERENCES) == 0.375
    first, _ = json.loads((tmp_path / "given.json").read_text())
    assert (first["test"], first["refs"]) == ("a dog 's ball", ["a dog runs", "the ball"])


def test_a_java_that_fails_or_is_absent_gets_one_line(fake_java, monkeypatch):
    fake_java("while read line; do echo Error; done")
    with pytest.raises(UserError, match="METEOR failed"):
        java.score("meteor", CANDIDATES, REFERENCES)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(UserError, match="METEOR needs Java"):
        java.score("meteor", CANDIDATES, REFERENCES)
