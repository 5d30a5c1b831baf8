"""SmolVLM in transformers, sharing no code with ours: the peer in timings, and the reference in tests.

As a command, it captions photos: python -m benchmarks.peers.smolvlm_torch MODEL PHOTO ...
"""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from transformers import AutoTokenizer, Idefics3ForConditionalGeneration

from benchmarks import command
from benchmarks.worker import Facts, Work

NAME, END = "HuggingFaceTB/SmolVLM-256M-Instruct", "<end_of_utterance>"
BATCH_SIZE = 16
JOINED = {
    "query_key_value": ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "out": ("self_attn.o_proj",),
    "gate_up": ("mlp.gate_proj", "mlp.up_proj"),
    "down": ("mlp.down_proj",),
}


class Peer:
    def __init__(self, name: str | Path = NAME, dtype: torch.dtype = torch.bfloat16) -> None:
        self.model = Idefics3ForConditionalGeneration.from_pretrained(name, dtype=dtype).requires_grad_(False)
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        vision = self.model.config.vision_config
        self.side, self.end = vision.image_size, self.tokenizer.convert_tokens_to_ids(END)
        picture = "<image>" * (self.side // vision.patch_size // self.model.config.scale_factor) ** 2
        self.prompt = self.tokenizer.encode(
            f"<|im_start|>User:<fake_token_around_image><global-img>{picture}<fake_token_around_image>"
            f"Write a short caption.{END}\nAssistant:",
            add_special_tokens=False,
        )

    def inputs(self, images: Sequence[Image.Image]) -> dict[str, torch.Tensor]:
        """One tile for each picture, where transformers' processor would make up to 17."""
        size = self.side, self.side
        pixels = np.stack([image.convert("RGB").resize(size, Image.Resampling.LANCZOS) for image in images])
        values = (torch.from_numpy(pixels) / 127.5 - 1).permute(0, 3, 1, 2)[:, None]
        ids = torch.tensor([self.prompt] * len(images))
        return {"input_ids": ids, "attention_mask": torch.ones_like(ids), "pixel_values": values}

    def generate(self, images: Sequence[Image.Image], steps: int, **options: bool) -> torch.Tensor:
        ends = {"eos_token_id": self.end, "pad_token_id": self.end}
        return self.model.generate(
            **self.inputs(images), max_new_tokens=steps, do_sample=False, **ends, **options
        )

    def merge(self, adapter: dict[str, torch.Tensor]) -> None:
        for name, parts in JOINED.items():
            changes = (
                adapter[f"params/layers/{name}/down"].float() @ adapter[f"params/layers/{name}/up"].float()
            )
            for layer, change in zip(self.model.model.text_model.layers, changes, strict=True):
                weights = [layer.get_submodule(part).weight for part in parts]
                for weight, part in zip(weights, change.T.split(list(map(len, weights))), strict=True):
                    weight += part


class Adapted(torch.nn.Module):
    def __init__(self, frozen: torch.nn.Linear, down: torch.nn.Linear) -> None:
        super().__init__()
        self.frozen, self.down = frozen, down
        self.up = torch.nn.Linear(down.out_features, frozen.out_features, bias=False)
        torch.nn.init.zeros_(self.up.weight)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.frozen(x) + self.up(self.down(x))


def steps(folder: Path) -> Work:
    """As ours: from cached image tokens, with a photo's captions in one row after its prompt."""
    peer, batch = (
        Peer(),
        {name: torch.from_numpy(array) for name, array in np.load(folder / "batch.npz").items()},
    )
    text = peer.model.model.text_model
    for layer in text.layers:
        for parts in JOINED.values():
            down = torch.nn.Linear(layer.get_submodule(parts[0]).in_features, int(batch["rank"]), bias=False)
            for part in parts:
                layer.set_submodule(part, Adapted(layer.get_submodule(part), down))
    learned = [each for each in text.parameters() if each.requires_grad]
    optimizer = torch.optim.AdamW(learned, float(batch["learning_rate"]), weight_decay=0, fused=True)
    targets, length = batch["tokens"].long(), len(peer.prompt) - 1
    photos, captions, count = targets.shape
    previous = torch.cat([torch.full((photos, captions, 1), peer.prompt[-1]), targets[..., :-1]], -1)
    ids = torch.cat([torch.tensor([peer.prompt[:-1]] * photos), previous.flatten(1)], 1)
    positions = torch.cat([torch.arange(length), (length + torch.arange(count)).repeat(captions)])
    owners = torch.cat([torch.full((length,), -1), torch.arange(captions).repeat_interleave(count)])
    visible = (positions <= positions[:, None]) & ((owners == -1) | (owners == owners[:, None]))

    def work() -> Facts:
        for _ in range(batch["steps"]):
            x = text.embed_tokens(ids)
            x[ids == peer.model.config.image_token_id] = batch["grid"].flatten(0, 1).bfloat16()
            with torch.autocast("cpu", torch.bfloat16):
                mask = visible.expand(photos, 1, -1, -1)
                hidden = text(
                    inputs_embeds=x, attention_mask=mask, position_ids=positions[None], use_cache=False
                )
                logits = peer.model.lm_head(hidden[0][:, length:][batch["mask"].flatten(1)])
                loss = torch.nn.functional.cross_entropy(logits, targets[batch["mask"]])
            loss.backward()
            torch.nn.utils.clip_grad_norm_(learned, 1.0)
            optimizer.step()
            optimizer.zero_grad()
        return {"loss": loss.item()}

    return work


def predict(folder: Path) -> Work:
    """The whole command. Our adapter is merged beforehand, so that the captions are as long as ours."""
    peer = Peer()
    peer.merge(load_file(folder / "adapter.safetensors"))
    for part in (peer.model, peer.tokenizer):
        part.save_pretrained(folder / "merged")

    def work() -> Facts:
        cost, output = command.measure(__name__, folder / "merged", *sorted(folder.glob("photos/*")))
        return cost | json.loads(output.splitlines()[0])

    return work


def main(model: str, *files: str) -> None:
    peer = Peer(model)
    for start in range(0, len(files), BATCH_SIZE):
        ids = peer.generate([Image.open(file) for file in files[start : start + BATCH_SIZE]], 25)
        for caption in peer.tokenizer.batch_decode(ids[:, len(peer.prompt) :], skip_special_tokens=True):
            print(json.dumps({"caption": caption.strip()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
