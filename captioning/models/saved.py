"""A captioner's files in a run folder, and the model that a config describes."""

from dataclasses import dataclass
from typing import Any

from ml_collections import ConfigDict

from captioning.models.decoders.recurrent import Recurrent
from captioning.models.decoding import Decoding
from captioning.models.encoders.spec import SPECS
from captioning.models.features import Extractor, FrozenEncoder
from captioning.models.model import Model
from captioning.text.tokenizer import Tokenizer
from captioning.text.vocabulary import Vocabulary
from common.runs.run import Run, Variables
from common.runs.seen import SEEN_FILE, Hashes
from common.system import devices

ENCODER_FILE = "encoder.safetensors"  # absent if the encoder learns, since it is then part of the model
VOCABULARY_FILE = "vocabulary.json"


@dataclass(frozen=True)
class Saved:
    """All that a run needs in order to caption and to be scored."""

    model: Model
    vocabulary: Vocabulary
    variables: Variables
    frozen: FrozenEncoder | None
    seen: dict[str, Hashes]  # "captions" and "pictures"

    @property
    def encoder_params(self) -> Any:
        return self.frozen.params if self.frozen else self.variables["params"]["encoder"]


def build_model(config: ConfigDict, tokenizer: Tokenizer) -> Model:
    compute = devices.compute(config.precision)
    decoder = Recurrent(
        vocabulary_size=len(tokenizer),
        freeze_statistics=bool(config.init_from),
        compute=compute,
        **config.model,
    )
    extractor = Extractor(SPECS[config.encoder.name], config.encoder.grid * decoder.needs_regions, compute)
    decoding = Decoding(
        tokenizer.special, config.data.max_words, config.no_repeat_ngram, devices.is_one_cpu()
    )
    return Model(extractor, decoder, decoding)


def write(run: Run, vocabulary: Vocabulary, frozen: FrozenEncoder | None, seen: dict[str, Hashes]) -> None:
    """Everything but the model, which the training loop writes."""
    run.write_json(VOCABULARY_FILE, vocabulary.words)
    run.save_arrays(seen, SEEN_FILE)
    if frozen:
        run.save_arrays(frozen.params, ENCODER_FILE, fingerprint=frozen.fingerprint)


def read(run: Run) -> Saved:
    variables = devices.replicate_locally(run.load_arrays())
    vocabulary = Vocabulary(run.read_json(VOCABULARY_FILE))
    model = build_model(run.config, vocabulary)
    frozen = None
    if not run.config.encoder.train:
        params = devices.replicate_locally(run.load_arrays(ENCODER_FILE))
        frozen = FrozenEncoder(model.extractor, params, run.notes(ENCODER_FILE)["fingerprint"])
    return Saved(model, vocabulary, variables, frozen, run.load_arrays(SEEN_FILE))
