"""Writes what PyTorch computes to recorded.json: python -m tests.captioning.encoders.record.

Needs torch, transformers and pillow, which the test suite does not.
"""

import json
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download
from safetensors.numpy import save_file

from benchmarks.peers.encoders_torch import build, from_transformers
from tests.captioning.encoders import cases


def record(encode, side):
    for array in encode(cases.picture(side)):
        values, norm = cases.sample(array)
        yield {"shape": array.shape, "norm": norm, "values": [float(f"{value:.7g}") for value in values]}


def main():
    recorded = {}
    for architecture, name in cases.PRETRAINED.items():
        recorded[name] = list(record(build(architecture, hf_hub_download(name, "model.safetensors")), 224))
    for name in cases.TRANSFORMERS.values():
        recorded[name] = list(record(from_transformers(name), 224))
    with tempfile.TemporaryDirectory() as folder:
        recorded["sibling"] = list(record(from_transformers(cases.write_sibling(Path(folder))), 12))
    for architecture in cases.RANDOM:
        with tempfile.NamedTemporaryFile() as file:
            save_file(cases.random_resnet(architecture), file.name)
            recorded[f"random {architecture}"] = list(record(build(architecture, file.name), 64))
    lines = (f"{json.dumps(name)}: {json.dumps(outputs)}" for name, outputs in recorded.items())
    cases.RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
