"""Times features from JPEG files beside PyTorch: python -m benchmarks.encoders FOLDER --torch-python=PATH.

The peer's environment needs torch, transformers, safetensors and pillow. It runs in float32, at whichever of
a few batch sizes suits it best.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np

from captioning import features, views
from captioning.encoders import weights
from captioning.encoders.spec import SPECS
from common import allocator, devices, inference
from common.cli import command, print_json
from common.errors import UserError

PEER = Path(__file__).parent / "peers" / "torch_encoders.py"
PEER_BATCH_SIZES = (4, 8, 16)
# What `allocator.reuse_freed_memory` does for us.
PEER_ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": str(1 << 30), "MALLOC_MMAP_MAX_": "0", "MALLOC_ARENA_MAX": "1"}


def compare(architecture: str, dtype: str, files: list[str], torch_python: str, repeats: int) -> dict:
    spec, located = SPECS[architecture], weights.locate(weights.DEFAULT_WEIGHTS[architecture])
    params = devices.replicate_locally(weights.load(architecture, located))
    encode = jax.jit(lambda params, images: spec.module(dtype).apply({"params": params}, images).pooled)

    def run_ours() -> tuple[float, np.ndarray]:
        start = time.perf_counter()
        pooled = inference.map_rows(
            lambda images: encode(params, images),
            lambda rows: np.stack([views.pixels(files[row], spec.crop, spec) for row in rows]),
            np.arange(len(files)),
            features.encoder_batch_size(),
        )
        return time.perf_counter() - start, pooled

    with (
        tempfile.NamedTemporaryFile(suffix=".npy") as output,
        subprocess.Popen(
            [torch_python, PEER, architecture, located.path, output.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | PEER_ALLOCATOR,
        ) as peer,
    ):

        def run_peer(batch_size: int) -> float:
            print(batch_size, file=peer.stdin, flush=True)
            if not (reply := peer.stdout.readline()):
                raise UserError(f"The peer stopped: check that {torch_python} has the packages in --help.")
            return float(reply)

        print(json.dumps(files), file=peer.stdin)
        first = {"pytorch": run_peer(PEER_BATCH_SIZES[0])}
        batch_size = min(PEER_BATCH_SIZES, key=run_peer)
        first["ours"], pooled = run_ours()
        rounds = [(run_ours()[0], run_peer(batch_size)) for _ in range(repeats)]
        expected = np.load(output.name)

    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    return {
        "photos_per_second": {"ours": len(files) / ours, "pytorch": len(files) / theirs},
        "speedup": theirs / ours,
        "first_pass_seconds": first,  # with compilation
        "pytorch_batch_size": batch_size,
        "relative_error": float(np.linalg.norm(pooled - expected) / np.linalg.norm(expected)),
    }


@command
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="searched for .jpg files")
    parser.add_argument("--torch-python", default=sys.executable)
    parser.add_argument(
        "--encoders", nargs="+", choices=weights.DEFAULT_WEIGHTS, default=["resnet50", "siglip"]
    )
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32", help="of ours")
    parser.add_argument("--photos", type=int, default=128)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    allocator.reuse_freed_memory()
    files = sorted(map(str, arguments.folder.rglob("*.jpg")))[: arguments.photos]
    if not files:
        raise UserError(f"{arguments.folder} has no .jpg files: give a folder of photos.")
    results = {
        name: compare(name, arguments.dtype, files, arguments.torch_python, arguments.repeats)
        for name in arguments.encoders
    }
    print_json({"photos": len(files), "dtype": arguments.dtype, **results})


if __name__ == "__main__":
    main()
