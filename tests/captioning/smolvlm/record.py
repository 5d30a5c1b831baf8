"""Writes what transformers computes to recorded.json: python -m tests.captioning.smolvlm.record DATA.

Needs torch, transformers and pillow, which the test suite does not.
"""

import json
import sys
import tempfile
from pathlib import Path

import torch

from benchmarks.peers.smolvlm_torch import Peer
from tests.captioning.smolvlm import cases


def record(peer, image):
    found = peer.generate([image], cases.STEPS, return_dict_in_generate=True, output_logits=True)
    logits = cases.sampled(torch.cat(found.logits)).round(5)
    return {"tokens": found.sequences[0, len(peer.prompt) :].tolist(), "logits": logits.tolist()}


def main(data):
    with tempfile.TemporaryDirectory() as folder:
        tiny = Peer(cases.write_tiny(Path(folder)), torch.float32)
        tiny.merge({name: torch.from_numpy(array) for name, array in cases.tiny_adapter().items()})
        recorded = {"tiny": record(tiny, cases.waves())}
    peer = Peer(cases.NAME, torch.float32)
    recorded["waves"] = record(peer, cases.waves())
    recorded |= {f"photo {n}": record(peer, photo) for n, photo in enumerate(cases.photos(Path(data)))}
    lines = (f"{json.dumps(name)}: {json.dumps(outputs)}" for name, outputs in recorded.items())
    cases.RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
