"""A SmolVLM model's files, as an encoder, a decoder and a tokenizer."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from captioning.models.decoders.llama import Llama, Shape
from captioning.models.encoders.checkpoint import Checkpoint, Params, StoredPrecision
from captioning.models.encoders.spec import EncoderSpec
from captioning.text.subwords import Subwords
from captioning.text.tokenizer import Tokenizer
from common.data import hub
from common.errors import UserError
from common.nn.compute import FROZEN, Compute, Variables
from common.nn.lora import packed
from common.runs.folder import Folder

PICTURE, END = "<image>", "<end_of_utterance>"
PROMPT = (
    f"<|im_start|>User:<fake_token_around_image><global-img>{PICTURE}<fake_token_around_image>"
    f"Write a short caption.{END}\nAssistant:"
)
# In a model folder, one file names the frozen model and the prompt. Copies of its own files have a prefix.
BASE_FILE, COPY_PREFIX = "base.json", "base."

_MATRICES = {
    "query_key_value": ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "out": ("self_attn.o_proj",),
    "gate_up": ("mlp.gate_proj", "mlp.up_proj"),
    "down": ("mlp.down_proj",),
}
_NORMS = {"attention_norm": "input_layernorm", "feed_forward_norm": "post_attention_layernorm"}


@dataclass(frozen=True)
class SmolVLM:
    source: hub.Weights
    prompt: str = PROMPT  # an adapter suits only the one that it was trained with

    @classmethod
    def named_by(cls, folder: Folder[Any]) -> Self:
        """From the copies in a model folder if it has them, and otherwise from the hub."""
        base = folder.read_json(BASE_FILE)
        name, revision, fingerprint = base["name"], base["revision"], base["fingerprint"]
        copies = sorted(folder.path.glob(f"{COPY_PREFIX}*.safetensors"))
        if not copies and name:
            return cls(hub.locate_exactly(name, revision, fingerprint), base["prompt"])
        if hub.fingerprint_of(copies) != fingerprint:
            raise UserError(
                f"The frozen weights in {folder.path} ({COPY_PREFIX}*.safetensors) are missing or damaged. "
                "Restore them from a copy."
            )
        return cls(hub.Weights(tuple(copies), "", "", fingerprint, COPY_PREFIX), base["prompt"])

    def name_in(self, folder: Folder[Any]) -> None:
        """Weights that are not the hub's are copied, since their path would mean nothing elsewhere."""
        source = self.source
        names = {"name": source.name, "revision": source.revision, "fingerprint": source.fingerprint}
        folder.write_json(BASE_FILE, names | {"prompt": self.prompt})
        if not source.name:
            self.copy_into(folder)

    def copy_into(self, folder: Folder[Any]) -> None:
        """So that the model folder needs no network."""
        for file in (*self.source.files, *map(self.source.beside, ("config.json", "tokenizer.json"))):
            folder.write(COPY_PREFIX + file.name.removeprefix(self.source.prefix), file.read_bytes())

    @cached_property
    def config(self) -> dict[str, Any]:
        return hub.read_json(self.source.beside("config.json"))

    @cached_property
    def shape(self) -> Shape:
        try:
            return Shape.from_config(self.config["text_config"])
        except (KeyError, ValueError) as error:
            raise self._unfit(error) from error

    def tokenizer(self, sentences: bool = False) -> Subwords:
        return Subwords(self.source.beside("tokenizer.json"), self.prompt, END, sentences)

    def decoder(self, tokenizer: Tokenizer, rank: int, compute: Compute) -> Llama:
        place = tokenizer.prompt.index(self.config["image_token_id"])
        return Llama(
            vocabulary_size=len(tokenizer),
            compute=compute,
            shape=self.shape,
            rank=rank,
            before=tokenizer.prompt[:place],
            after=tokenizer.prompt[place + 1 : -1],
        )

    def encoder_params(self, spec: EncoderSpec) -> Params:
        with self.source.open() as (names, read):
            return spec.module().convert(StoredPrecision(names, read))

    def frozen_variables(self, transposed: bool = False) -> Variables:
        """The language model, in its stored precision. `transposed` is for a CPU's gradients."""
        with self.source.open() as (names, read):
            checkpoint = StoredPrecision(names, read)
            checkpoint.discard("model.vision_model.", "model.connector.")
            checkpoint.drop_prefix("model.text_model.")
            try:
                return {FROZEN: _language_model(checkpoint, self.shape.layers, transposed)}
            except (KeyError, ValueError) as error:
                raise self._unfit(error) from error

    def _unfit(self, error: Exception) -> UserError:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        return UserError(
            f"{self.source.path} is not a SmolVLM model ({cause}): check config.encoder.weights."
        )


def _language_model(checkpoint: Checkpoint, count: int, transposed: bool) -> Params:
    def dense(stored: np.ndarray) -> Params:
        return {"kernel": stored.mT} | ({"transposed": stored} if transposed else {})

    def matrix(layer: str) -> np.ndarray:
        return packed(checkpoint.matrix(layer).T)

    layers = [f"layers.{n}" for n in range(count)]
    stacks = {}
    for name, parts in _MATRICES.items():
        joined = np.concatenate([matrix(f"{layer}.{part}") for layer in layers for part in parts])
        stacks[name] = dense(joined.reshape(count, -1, joined.shape[1]))
    for name, theirs in _NORMS.items():
        stacks[name] = {"scale": np.stack([checkpoint.take(f"{layer}.{theirs}.weight") for layer in layers])}
    embedding = matrix("embed_tokens")
    params = {
        "embedding": embedding,
        "layers": stacks,
        "norm": {"scale": checkpoint.take("norm.weight")},
        "head": dense(matrix("lm_head") if "lm_head" in checkpoint else embedding),
    }
    if checkpoint.unread:
        raise ValueError(f"it also has '{min(checkpoint.unread)}'")
    return params
