"""Turns the settings into the job that the training loop runs."""

from functools import partial
from typing import Any

import jax
import optax
from jaxtyping import PRNGKeyArray

from captioning.config import Settings
from captioning.data import inputs
from captioning.models.features import FrozenEncoder
from captioning.models.model import Model
from captioning.models.smolvlm import SmolVLM
from captioning.scoring import evaluation
from captioning.text.corpus import Corpus
from captioning.training import cross_entropy, fine_tuning, rehearsal, self_critical
from common.config.shared import Optimizer
from common.data.batches import Batch, Plan
from common.data.dataset import Dataset
from common.nn.compute import Variables
from common.runs.folder import Metrics
from common.system import devices
from common.system.progress import log
from common.training import optimizers
from common.training.loop import Job, Phase

# A small set's epoch is a few steps, and scoring after each would take longer than training.
FEWEST_STEPS_BETWEEN_VALIDATIONS = 25


def build_job(
    settings: Settings,
    data: Dataset,
    corpus: Corpus,
    model: Model,
    encoder_params: Any,
    frozen: FrozenEncoder | None,
    parent: Variables | None,
    base: SmolVLM | None = None,
    subjects: rehearsal.Subjects | None = None,
) -> Job:
    """`encoder_params` is None for an encoder that starts at random."""
    extractor, second, is_new = model.extractor, settings.self_critical, encoder_params is None
    lengths = cross_entropy.example_lengths(corpus, settings.data.captions_per_picture)
    plan = Plan(len(lengths), settings.batch_size, settings.seed, lengths, settings.data.buckets)
    picture_plan = Plan(len(data["train"]), second.batch_size, settings.seed) if second.epochs else None
    encoding = frozen.encoding if frozen else None
    if encoding:
        inputs.fill_cache(data, encoding, settings.encoder)
    train_inputs = inputs.for_training(data["train"], extractor.spec, encoding, settings.encoder)
    validation = evaluation.Evaluator(data["validation"], model, corpus.tokenizer, frozen)
    encode = _encoding_step(frozen) if frozen and not settings.encoder.cache else None
    loss = cross_entropy.loss(model, settings.label_smoothing)
    load = cross_entropy.loader(corpus, plan, train_inputs, settings.data.captions_per_picture)
    fixed = base.frozen_variables(transposed=model.decoder.compute.kernels == "cpu") if base else {}
    if parent and subjects and settings.rehearsal:
        fixed = devices.replicate_locally(fixed | {rehearsal.PARENT: parent["params"]})
        own = inputs.for_evaluation(data["train"], extractor.spec, encoding)
        old = rehearsal.examples(subjects, own, len(data["train"]), model, fixed | parent)
        loss, load = rehearsal.loss(model, settings.rehearsal), rehearsal.loader(load, old, plan)

    def phase(plan: Plan, epochs: float, optimizer: Optimizer, **parts: Any) -> Phase:
        steps = plan.steps(epochs)
        return Phase(
            optimizer=_optimizer(optimizer, steps, settings),
            plan=plan,
            steps=steps,
            validate_every=max(plan.steps_per_epoch, FEWEST_STEPS_BETWEEN_VALIDATIONS),
            **parts,
        )

    phases = [
        phase(
            plan,
            settings.epochs,
            settings.optimizer,
            name="cross-entropy",
            loss=loss,
            load=load,
            prepare=encode,
        )
    ]
    if picture_plan:
        sample = self_critical.sampler(model, self_critical.Reward(corpus), picture_plan, second.samples)
        phases.append(
            phase(
                picture_plan,
                second.epochs,
                second.optimizer,
                name="self-critical",
                loss=self_critical.loss(model),
                load=self_critical.loader(picture_plan, train_inputs),
                prepare=(lambda v, batch, step: sample(v, encode(v, batch, step), step))
                if encode
                else sample,
            )
        )

    def initialize(key: PRNGKeyArray) -> Variables:
        encoder_key, decoder_key = jax.random.split(key)
        encoder = extractor.spec.initialize(encoder_key) if is_new else encoder_params
        feature_shapes = jax.eval_shape(extractor, encoder, extractor.blank_pixels())
        variables = model.initialize_decoder(decoder_key, feature_shapes)
        if "word_bias" in variables["params"]:  # which saves the steps that would go into learning them
            variables["params"]["word_bias"] += corpus.log_frequencies()
        if is_new:
            variables["params"]["encoder"] = encoder
        return variables

    def load_pretrained(variables: Variables) -> Variables:
        if parent:
            variables = fine_tuning.inherit(variables, parent)
        if not (frozen or is_new):
            variables["params"]["encoder"] = encoder_params
        return variables

    def validate(variables: Variables) -> Metrics:
        return validation.scores(validation.caption(variables))

    if reason := validation.scorer.why_no_cider:
        log.warning("%s ROUGE-L will choose the model to keep.", reason)
    return Job(
        initialize,
        phases,
        validate,
        select_by="rouge_l" if reason else "cider",
        load_pretrained=load_pretrained,
        frozen=fixed,
    )


def _optimizer(chosen: Optimizer, steps: int, settings: Settings) -> optax.GradientTransformation:
    optimizer = optimizers.build(chosen, steps)
    if not settings.encoder.train:
        return optimizer
    # The encoder keeps its ratio to the decoder's rate through every schedule and phase.
    ratio = optax.scale(settings.encoder.learning_rate / settings.optimizer.learning_rate)
    return optax.chain(
        optimizer, optax.masked(ratio, lambda params: {name: name == "encoder" for name in params})
    )


def _encoding_step(frozen: FrozenEncoder) -> Any:
    """The report's way: the frozen encoder sees a fresh crop at every step."""
    encode = partial(
        frozen.extractor.frozen, jax.device_put(jax.device_get(frozen.params), devices.sharding(split=False))
    )

    def prepare(_variables: Variables, batch: Batch, _step: int) -> Batch:
        return batch | {"inputs": encode(batch["inputs"])}

    return prepare
