"""A model as one ONNX file, for running without JAX."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import jax2onnx
import numpy as np
import onnx_ir
import onnxruntime
from jax.extend.core import jaxpr_as_fun
from onnx_ir.passes import common as passes

from common.errors import UserError
from common.serving.predictor import Graph

MODEL_FILE, ABOUT_FILE = "model.onnx", "model.json"
INPUT = "pixels"


def write(graph: Graph, folder: Path) -> None:
    """Refuses a model for which ONNX Runtime does not give JAX's answers."""
    probes = np.random.default_rng(0).integers(256, size=(3, *graph.shape), dtype=np.uint8)
    compiled = jax.jit(graph.function)
    expected = jax.tree.map(lambda *rows: np.concatenate(rows), *(compiled(each[None]) for each in probes))
    # The converter gets JAX's primitives, and a loop over the pictures frees the batch size. So no network,
    # a user's own included, has to be written for it.
    one = jaxpr_as_fun(jax.make_jaxpr(graph.function)(probes[:1]))
    try:
        model = jax2onnx.to_onnx(
            lambda batch: jax.lax.map(lambda picture: [rows[0] for rows in one(picture[None])], batch),
            [jax.ShapeDtypeStruct(("batch", *graph.shape), np.uint8)],
            input_names=[INPUT],
            output_names=[*expected],
            return_mode="ir",
        )
        passes.LiftSubgraphInitializersToMainGraphPass()(model)
        passes.RemoveUnusedNodesPass()(model)  # or ONNX Runtime warns of each
        onnx_ir.save(model, folder / MODEL_FILE)
        outputs = onnxruntime.InferenceSession(folder / MODEL_FILE).run([*expected], {INPUT: probes})
    except OSError:
        raise
    except Exception as error:  # the converter has no error class of its own
        cause = str(error).strip().partition("\n")[0][:300]
        raise UserError(f"This model cannot be converted to ONNX ({cause}). Use --format=folder.") from error
    _compare(expected, dict(zip(expected, outputs, strict=True)))
    (folder / ABOUT_FILE).write_text(json.dumps(graph.about))


def _compare(expected: Mapping[str, Any], found: Mapping[str, Any]) -> None:
    """A near tie may go either way for one probe."""
    for name, rows in expected.items():
        wrong = [
            a.shape != b.shape or not np.allclose(a, b, atol=2e-3)
            for a, b in zip(rows, found[name], strict=True)
        ]
        if sum(wrong) > 1:
            raise UserError(f"Converted to ONNX, this model gives other {name}. Use --format=folder.")
