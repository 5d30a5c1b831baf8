"""A captioner's files in a model folder, and the model that the settings describe."""

from dataclasses import dataclass, fields
from typing import Any

from captioning.config import Settings
from captioning.models.decoders.base import Decoder
from captioning.models.decoders.recurrent import Recurrent
from captioning.models.decoders.transformer import Transformer
from captioning.models.decoding import Decoding
from captioning.models.encoders.spec import EncoderSpec, declared, hashable
from captioning.models.features import Extractor, FrozenEncoder
from captioning.models.model import Model
from captioning.text.tokenizer import Tokenizer
from captioning.text.vocabulary import Vocabulary
from common.config import parts
from common.errors import UserError
from common.nn.compute import Variables
from common.runs.folder import Folder
from common.system import devices

ENCODER_FILE = "encoder.safetensors"  # absent if the encoder learns, since it is then part of the model
VOCABULARY_FILE, SPEC_FILE, TERMS_FILE = "vocabulary.json", "encoder.json", "terms.json"
DECODERS: dict[str, type[Decoder]] = {"recurrent": Recurrent, "transformer": Transformer}


@dataclass(frozen=True)
class Saved:
    """All that is needed in order to caption."""

    model: Model
    vocabulary: Vocabulary
    variables: Variables
    frozen: FrozenEncoder | None

    @property
    def encoder_params(self) -> Any:
        return self.frozen.params if self.frozen else self.variables["params"].get("encoder", {})


def build_decoder(settings: Settings, vocabulary_size: int) -> Decoder:
    name = settings.model.decoder
    is_known = name in DECODERS or ":" in name
    settings.require("model.decoder", is_known, f"one of {', '.join(DECODERS)}, or your own module:Class")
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


def build_model(settings: Settings, spec: EncoderSpec, tokenizer: Tokenizer) -> Model:
    decoder = build_decoder(settings, len(tokenizer))
    extractor = Extractor(spec, settings.encoder.grid * decoder.needs_regions, decoder.compute)
    decoding = Decoding(
        tokenizer.special, settings.data.max_words, settings.no_repeat_ngram, devices.is_one_cpu()
    )
    return Model(extractor, decoder, decoding)


def write(
    folder: Folder[Settings],
    spec: EncoderSpec,
    vocabulary: Vocabulary,
    frozen: FrozenEncoder | None,
    terms: list[str],
) -> None:
    """Everything but the model, which the training loop writes."""
    folder.write_json(VOCABULARY_FILE, vocabulary.words)
    folder.write_json(SPEC_FILE, spec.to_json())
    folder.write_json(TERMS_FILE, terms)
    if frozen:
        folder.save_arrays(frozen.params, ENCODER_FILE, fingerprint=frozen.fingerprint)


def read(folder: Folder[Settings]) -> Saved:
    variables = devices.replicate_locally(folder.load_arrays())
    vocabulary = Vocabulary(folder.read_json(VOCABULARY_FILE))
    is_described = (folder.path / SPEC_FILE).exists()  # a model of the first format only names its encoder
    spec = (
        EncoderSpec(**folder.read_json(SPEC_FILE)) if is_described else declared(folder.settings.encoder.name)
    )
    model = build_model(folder.settings, spec, vocabulary)
    frozen = None
    if not folder.settings.encoder.train:
        params = devices.replicate_locally(folder.load_arrays(ENCODER_FILE))
        frozen = FrozenEncoder(model.extractor, params, folder.notes(ENCODER_FILE)["fingerprint"])
    return Saved(model, vocabulary, variables, frozen)


def read_terms(folder: Folder[Settings]) -> list[str]:
    if (folder.path / TERMS_FILE).exists():
        return folder.read_json(TERMS_FILE)
    return ["The terms of the model that it started from apply."]
