"""Captions for new pictures, from a model folder alone."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8
from PIL import Image

from captioning.config import Settings
from captioning.data import views
from captioning.data.feature_cache import encoder_batch_size
from captioning.models import saved
from captioning.models.captions import Caption, read
from captioning.models.decoding import Captions
from captioning.serving import heat_maps
from common.config.shared import as_path
from common.data import images
from common.errors import UserError
from common.runs.folder import Folder
from common.serving.predictor import Graph, Predictor, Row
from common.system import cache
from common.system.inference import apply_padded, batches_ahead


class Prepared(NamedTuple):
    view: images.Picture
    name: str


class Explanation(NamedTuple):
    caption: Caption
    words: list[str]
    attention: Float[np.ndarray, "words regions"]  # over a square grid, by rows; empty without heat maps


class Captioner(Predictor[Prepared]):
    """A row is `caption`, `confidence` and `cut_off`, and with heat maps also `attention`, a path."""

    later_columns = ("confidence", "cut_off")

    def __init__(self, folder: Folder[Settings], attention: str | os.PathLike[str] | None = None) -> None:
        self._saved = saved.read(folder)
        self.tokenizer = self._saved.vocabulary
        self.has_heat_maps = self._saved.model.decoder.has_heat_maps
        if attention and not self.has_heat_maps:
            raise UserError(
                f"The decoder of {folder.path} weighs no regions, and so has no heat maps. "
                "Train configs/spatial_attn.py or configs/transformer.py."
            )
        if attention:
            as_path(attention, "--attention")  # refuses an address; the rows keep the path as it was given
        self._heat_map_folder = Path(attention).expanduser() if attention else None
        self.columns = ("caption", "attention") if attention else ("caption",)
        self.batch_size, self.batches_ahead = encoder_batch_size(), batches_ahead()

    def prepare(self, image: images.Source) -> Prepared:
        spec = self._saved.model.extractor.spec
        name = Path(image).stem if isinstance(image, str | os.PathLike) else "picture"
        return Prepared(views.squash(image, spec.crop, spec), name)

    def predict_prepared(self, inputs: Sequence[Prepared]) -> list[Row]:
        rows = []
        for picture, explanation in zip(inputs, self.explain(inputs), strict=True):
            rows.append(explanation.caption.row())
            if self._heat_map_folder:
                sheet = images.encode(self.draw(picture, explanation), "JPEG", quality=90)
                # Named by content too, so that pictures with one name never replace each other's maps.
                path = (
                    self._heat_map_folder / f"{picture.name[:50]}-{hashlib.sha256(sheet).hexdigest()[:8]}.jpg"
                )
                cache.write_atomically(path, sheet)
                rows[-1]["attention"] = str(path)
        return rows

    def explain(self, inputs: Sequence[Prepared]) -> list[Explanation]:
        written = apply_padded(self._generate, np.stack([np.asarray(each.view.image) for each in inputs]))
        explanations = []
        for caption, attention in zip(read(written, self.tokenizer), written.attention, strict=True):
            starts = self.tokenizer.word_starts(caption.ids)
            maps = attention[[position for _, position in starts]]
            explanations.append(Explanation(caption, [word for word, _ in starts], maps))
        return explanations

    def draw(self, picture: Prepared, explanation: Explanation) -> Image.Image:
        return heat_maps.sheet(picture.view, explanation.words, explanation.attention)

    def copy_frozen_weights(self, destination: Path) -> None:
        if self._saved.base:
            self._saved.base.copy_into(replace(self.folder, path=destination))

    def graph(self) -> Graph:
        stored = self._saved
        if stored.base:
            return super().graph()  # which refuses
        model, end = stored.model.plain(), self.tokenizer.special.end
        variables, frozen = jax.device_get((stored.variables, stored.frozen and stored.frozen.params))

        def caption(pixels: UInt8[Array, "batch crop crop 3"]) -> dict[str, Array]:
            inputs = model.extractor.frozen(frozen, pixels) if stored.frozen else pixels
            written = model.generate(variables, inputs)
            tokens = jnp.where(written.mask, written.tokens, end)
            return {
                "tokens": tokens,
                "confidence": jnp.exp(written.log_probability / ((tokens != end).sum(1) + 1)),
            }

        # The second of two like tokens shows whether a space goes before it.
        decode, spec = self.tokenizer.decode, model.extractor.spec
        pieces = [
            "" if token == end else decode([token] * 2)[len(decode([token])) :]
            for token in range(len(self.tokenizer))
        ]
        about = {"side": spec.crop, "resample": int(spec.resample), "pieces": pieces}
        return Graph(caption, (spec.crop, spec.crop, 3), about)

    def _generate(self, pixels: UInt8[np.ndarray, "batch crop crop 3"]) -> Captions:
        model, frozen = self._saved.model, self._saved.frozen
        inputs = frozen.extractor.frozen(frozen.params, pixels) if frozen else pixels
        return model.generate(self._saved.variables, inputs)
