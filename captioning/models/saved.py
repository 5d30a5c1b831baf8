"""A captioner's files in a model folder, and the model that the settings describe."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from captioning.config import Settings
from captioning.models.decoders.base import Decoder
from captioning.models.decoders.recurrent import Recurrent
from captioning.models.decoders.transformer import Transformer
from captioning.models.decoding import Decoding
from captioning.models.encoders.spec import EncoderSpec, declared, hashable
from captioning.models.features import Extractor, FrozenEncoder
from captioning.models.model import Model
from captioning.models.smolvlm import SmolVLM
from captioning.text.tokenizer import Tokenizer
from captioning.text.vocabulary import Vocabulary
from common.config import parts
from common.errors import UserError
from common.nn.compute import Variables
from common.runs.folder import Folder
from common.runs.manifest import TERMS_FILE
from common.system import devices

ENCODER_FILE = "encoder.safetensors"  # absent if the encoder learns, since it is then part of the model
VOCABULARY_FILE, SPEC_FILE = "vocabulary.json", "encoder.json"
DECODERS: dict[str, type[Decoder]] = {"recurrent": Recurrent, "transformer": Transformer}


@dataclass(frozen=True)
class Saved:
    """All that is needed in order to caption."""

    model: Model
    vocabulary: Tokenizer
    learned: Variables
    frozen: FrozenEncoder | None
    base: SmolVLM | None  # the frozen model, if this is an adapter

    @cached_property
    def variables(self) -> Variables:
        return self.learned | (devices.replicate_locally(self.base.frozen_variables()) if self.base else {})

    @property
    def encoder_params(self) -> Any:
        return self.frozen.params if self.frozen else self.learned["params"].get("encoder", {})


def build_decoder(settings: Settings, vocabulary_size: int) -> Decoder:
    name = settings.model.decoder
    is_known = name in DECODERS or ":" in name
    settings.require(
        "model.decoder", is_known, f"one of {', '.join(DECODERS)}, smolvlm, or your own module:Class"
    )
    kind = DECODERS.get(name) or parts.find(name, Decoder)
    wanted = {field.name for field in fields(kind)} - {"decoder", "options"}
    arguments = {key: value for key, value in settings.model.to_dict().items() if key in wanted}
    try:
        return kind(
            vocabulary_size=vocabulary_size,
            freeze_statistics=bool(settings.init_from),
            compute=devices.compute(settings.precision),
            **hashable({**arguments, **settings.model.options}),
        )
    except TypeError as error:
        raise UserError(f"config.model.options do not suit {name}: {error}.") from error


def build_model(
    settings: Settings, spec: EncoderSpec, tokenizer: Tokenizer, base: SmolVLM | None = None
) -> Model:
    if base:
        decoder: Decoder = base.decoder(tokenizer, settings.model.rank, devices.compute(settings.precision))
        grid = spec.options["tower"]["side"] // spec.options["square"]
    else:
        decoder = build_decoder(settings, len(tokenizer))
        grid = settings.encoder.grid * decoder.needs_regions
    extractor = Extractor(spec, grid, decoder.compute)
    decoding = Decoding(
        tokenizer.special, settings.data.max_words, settings.no_repeat_ngram, devices.is_one_cpu()
    )
    return Model(extractor, decoder, decoding)


def write(
    folder: Folder[Settings],
    spec: EncoderSpec,
    tokenizer: Tokenizer,
    frozen: FrozenEncoder | None,
    terms: list[str],
    base: SmolVLM | None = None,
) -> None:
    """Everything but the model, which the training loop writes."""
    folder.write_json(SPEC_FILE, spec.to_json())
    folder.write_json(TERMS_FILE, terms)
    if isinstance(tokenizer, Vocabulary):
        folder.write_json(VOCABULARY_FILE, tokenizer.words)
    if base:
        base.name_in(folder)
    elif frozen:
        folder.save_arrays(frozen.params, ENCODER_FILE, fingerprint=frozen.fingerprint)


def read(folder: Folder[Settings]) -> Saved:
    settings = folder.settings
    stored = folder.load_arrays()
    is_described = (folder.path / SPEC_FILE).exists()  # a model of the first format only names its encoder
    spec = EncoderSpec(**folder.read_json(SPEC_FILE)) if is_described else declared(settings.encoder.name)
    base = SmolVLM.named_by(folder) if settings.is_adapter else None
    tokenizer = base.tokenizer() if base else Vocabulary(folder.read_json(VOCABULARY_FILE))
    model = build_model(settings, spec, tokenizer, base)
    frozen = None
    if not settings.encoder.train:
        params = base.encoder_params(spec) if base else folder.load_arrays(ENCODER_FILE)
        fingerprint = base.source.fingerprint if base else folder.notes(ENCODER_FILE)["fingerprint"]
        frozen = FrozenEncoder(model.extractor, devices.replicate_locally(params), fingerprint)
    return Saved(model, tokenizer, devices.replicate_locally(stored), frozen, base)
