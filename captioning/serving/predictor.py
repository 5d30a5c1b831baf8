"""Captions for new pictures, from a run folder alone."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image

from captioning.config import default_config
from captioning.data import views
from captioning.models import saved
from captioning.models.decoding import Captions
from captioning.models.features import encoder_batch_size
from captioning.serving import heat_maps
from captioning.text.vocabulary import join_words
from common.data import images
from common.errors import UserError
from common.runs.run import open_run
from common.serving.predictor import Predictor, Row
from common.system import cache
from common.system.inference import apply_padded, batches_ahead


class Prepared(NamedTuple):
    view: images.Picture
    name: str


class Explanation(NamedTuple):
    words: list[str]
    attention: Float[np.ndarray, "words regions"]  # row by row over a square grid; no regions if not spatial


class Captioner(Predictor[Prepared]):
    """A row is `{"caption": text}`, and with heat maps also `{"attention": path}`."""

    def __init__(
        self, workdir: str | os.PathLike[str], attention: str | os.PathLike[str] | None = None
    ) -> None:
        run = open_run(workdir, default_config())
        self.has_heat_maps = run.config.model.attention == "spatial"
        if attention and not self.has_heat_maps:
            raise UserError(
                f"{workdir} has attention={run.config.model.attention}, which weighs no regions and so has "
                "no heat maps. Train configs/spatial_attn.py or configs/siglip.py."
            )
        self._saved = saved.read(run)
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
            rows.append({"caption": join_words(explanation.words)})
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
        tokens, attention = apply_padded(
            self._generate, np.stack([np.asarray(picture.view.image) for picture in inputs])
        )
        captions = map(self._saved.vocabulary.decode, tokens)
        return [
            Explanation(words, maps[: len(words)]) for words, maps in zip(captions, attention, strict=True)
        ]

    def draw(self, picture: Prepared, explanation: Explanation) -> Image.Image:
        return heat_maps.sheet(picture.view, *explanation)

    def _generate(self, pixels: UInt8[np.ndarray, "batch crop crop 3"]) -> Captions:
        model, frozen = self._saved.model, self._saved.frozen
        inputs = frozen.extractor.frozen(frozen.params, pixels) if frozen else pixels
        return model.generate(self._saved.variables, inputs)
