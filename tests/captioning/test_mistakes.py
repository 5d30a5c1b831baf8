"""Wrong settings and flags."""

import pytest

from common.errors import UserError


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"encoder__name": "resnet18", "encoder__weights": "absent.safetensors"}, "No weights at"),
        ({"encoder__train": False}, "starts at random"),
        ({"encoder__grid": 0}, "at least 2"),
        ({"model__decoder": "transformer", "model__heads": 5}, "a divisor of"),
        ({"model__cell": "rnn"}, "one of lstm, gru"),
        ({"data__source": "flicker8k"}, "flicker8k is neither a known name"),
    ],
)
def test_mistakes_are_found_before_a_run_starts(train, tmp_path, overrides, message):
    with pytest.raises(UserError, match=message):
        train(tmp_path / "run", **{"data__demo_scenes": 16} | overrides)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("module", ["train", "evaluate", "predict", "score"])
def test_help_needs_no_jax_and_a_wrong_flag_gets_one_line(command, tmp_path, module):
    (tmp_path / "jax.py").write_text("raise SystemExit('JAX was imported')")
    assert "usage:" in command(f"captioning.{module}", "--help", PYTHONPATH=str(tmp_path)).stdout
    wrong = command(f"captioning.{module}", "--wrong")
    assert wrong.returncode != 0 and len(wrong.stderr.splitlines()) == 1
