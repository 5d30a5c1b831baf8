"""The inputs that the tests and record.py share. Needs no JAX."""

import json
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import save_file

from tests.captioning.encoders.cases import picture

RECORDED = Path(__file__).with_name("recorded.json")
NAME, STEPS, PHOTOS = "HuggingFaceTB/SmolVLM-256M-Instruct", 12, 20
CONTROL = ("<|im_start|>", "<fake_token_around_image>", "<global-img>", "<image>", "<end_of_utterance>")
WORDS = [
    "a",
    "red",
    "green",
    "blue",
    "yellow",
    "circle",
    "square",
    "triangle",
    "above",
    "below",
    "left",
    "right",
    "of",
    "Write",
    "short",
    "caption",
]


def waves():
    return Image.fromarray(picture(300)[0, :200])


def photos(data):
    return [Image.open(file) for file in sorted((data / "coco").rglob("*train2014*.jpg"))[:PHOTOS]]


def sampled(logits):
    """Each step's largest logit, and those of a few fixed tokens."""
    logits = np.asarray(logits, np.float64)
    return np.c_[logits.max(1), logits[:, np.random.RandomState(0).randint(logits.shape[1], size=2)]]


def tiny_adapter(rank=2):
    random = np.random.RandomState(1)
    sizes = {"query_key_value": (24, 64), "out": (32, 24), "gate_up": (24, 80), "down": (40, 24)}
    return {
        f"params/layers/{name}/{part}": random.normal(0, 0.2, (2, *shape)).astype(np.float32)
        for name, (inputs, outputs) in sizes.items()
        for part, shape in (("down", (inputs, rank)), ("up", (rank, outputs)))
    }


def write_tiny(folder, seed=0):
    """A random sibling for 16-pixel pictures, with no size in common with the real model."""
    tokenizer = _tokenizer()
    size = len(tokenizer["model"]["vocab"])
    seeing = {f"self_attn.{name}_proj": (12, 12) for name in ("q", "k", "v", "out")}
    seeing |= {"mlp.fc1": (20, 12), "mlp.fc2": (12, 20), "layer_norm1": (12,), "layer_norm2": (12,)}
    tower = {f"encoder.layers.0.{name}": shape for name, shape in seeing.items()}
    tower |= {"post_layernorm": (12,), "embeddings.patch_embedding": (12, 3, 4, 4)}
    shapes = {f"model.vision_model.{name}.bias": shape[:1] for name, shape in tower.items()}
    tower |= {"embeddings.position_embedding": (16, 12)}
    reading = {f"self_attn.{name}_proj": (rows, 24) for name, rows in (("q", 32), ("k", 16), ("v", 16))}
    reading |= {"self_attn.o_proj": (24, 32), "input_layernorm": (24,), "post_attention_layernorm": (24,)}
    reading |= {"mlp.gate_proj": (40, 24), "mlp.up_proj": (40, 24), "mlp.down_proj": (24, 40)}
    text = {f"layers.{n}.{name}": shape for n in range(2) for name, shape in reading.items()}
    text |= {"embed_tokens": (size, 24), "norm": (24,)}
    for part, layers in (("vision_model", tower), ("text_model", text)):
        shapes |= {f"model.{part}.{name}.weight": shape for name, shape in layers.items()}
    shapes |= {"model.connector.modality_projection.proj.weight": (24, 48), "lm_head.weight": (size, 24)}
    random = np.random.RandomState(seed)
    tensors = {
        name: random.normal("norm" in name and "weight" in name, 0.25, shape).astype(np.float32)
        for name, shape in shapes.items()
    }
    folder.mkdir(exist_ok=True)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    vision = {"hidden_size": 12, "intermediate_size": 20, "num_hidden_layers": 1, "num_attention_heads": 3}
    language = {"hidden_size": 24, "intermediate_size": 40, "num_hidden_layers": 2, "num_attention_heads": 4}
    language |= {"num_key_value_heads": 2, "head_dim": 8, "rope_theta": 50.0, "vocab_size": size}
    files = {
        "config": {
            "model_type": "idefics3",
            "image_token_id": CONTROL.index("<image>"),
            "pad_token_id": 0,
            "vision_config": vision | {"image_size": 16, "patch_size": 4},
            "text_config": language | {"model_type": "llama"},
        },
        "preprocessor_config": {"max_image_size": {"longest_edge": 16}, "resample": 1}
        | {"image_mean": [0.5] * 3, "image_std": [0.5] * 3},
        "tokenizer": tokenizer,
        "tokenizer_config": {"tokenizer_class": "PreTrainedTokenizerFast"},
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return str(folder)


def _tokenizer():
    """Byte pairs, with merges for a few words."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    alphabet = map(chr, [*printable, *range(256, 512 - len(printable))])
    merges = dict.fromkeys((f"Ġ{word[:n]}", word[n]) for word in WORDS for n in range(len(word)))
    pieces = [*CONTROL, *alphabet, *map("".join, merges)]
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | {"special": True}
    return {
        "version": "1.0",
        "added_tokens": [{"id": index, "content": text} | flags for index, text in enumerate(CONTROL)],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "vocab": {piece: n for n, piece in enumerate(pieces)},
            "merges": list(merges),
        },
    }
