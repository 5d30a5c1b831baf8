"""A captioner's files in a model folder, and the model that a config describes."""

from dataclasses import dataclass
from typing import Any

from captioning.config import Settings
from captioning.models.decoders.recurrent import Recurrent
from captioning.models.decoding import Decoding
from captioning.models.encoders.spec import SPECS
from captioning.models.features import Extractor, FrozenEncoder
from captioning.models.model import Model
from captioning.text.tokenizer import Tokenizer
from captioning.text.vocabulary import Vocabulary
from common.nn.compute import Variables
from common.runs.folder import Folder
from common.system import devices

ENCODER_FILE = "encoder.safetensors"  # absent if the encoder learns, since it is then part of the model
VOCABULARY_FILE = "vocabulary.json"


@dataclass(frozen=True)
class Saved:
    """All that is needed in order to caption."""

    model: Model
    vocabulary: Vocabulary
    variables: Variables
    frozen: FrozenEncoder | None

    @property
    def encoder_params(self) -> Any:
        return self.frozen.params if self.frozen else self.variables["params"]["encoder"]


def build_model(config: Settings, tokenizer: Tokenizer) -> Model:
    compute = devices.compute(config.precision)
    decoder = Recurrent(
        vocabulary_size=len(tokenizer),
        freeze_statistics=bool(config.init_from),
        compute=compute,
        **config.model.to_dict(),
    )
    extractor = Extractor(SPECS[config.encoder.name], config.encoder.grid * decoder.needs_regions, compute)
    decoding = Decoding(
        tokenizer.special, config.data.max_words, config.no_repeat_ngram, devices.is_one_cpu()
    )
    return Model(extractor, decoder, decoding)


def write(folder: Folder[Settings], vocabulary: Vocabulary, frozen: FrozenEncoder | None) -> None:
    """Everything but the model, which the training loop writes."""
    folder.write_json(VOCABULARY_FILE, vocabulary.words)
    if frozen:
        folder.save_arrays(frozen.params, ENCODER_FILE, fingerprint=frozen.fingerprint)


def read(folder: Folder[Settings]) -> Saved:
    variables = devices.replicate_locally(folder.load_arrays())
    vocabulary = Vocabulary(folder.read_json(VOCABULARY_FILE))
    model = build_model(folder.settings, vocabulary)
    frozen = None
    if not folder.settings.encoder.train:
        params = devices.replicate_locally(folder.load_arrays(ENCODER_FILE))
        frozen = FrozenEncoder(model.extractor, params, folder.notes(ENCODER_FILE)["fingerprint"])
    return Saved(model, vocabulary, variables, frozen)
