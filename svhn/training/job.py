"""From settings and photos to the job that the loop trains."""

from collections.abc import Mapping

from common.nn.compute import Variables
from common.runs.folder import Metrics
from common.training import loop, optimizers
from svhn.config import Settings
from svhn.data import sources
from svhn.data.photos import Photos
from svhn.models.readers.base import Reader
from svhn.scoring.evaluation import evaluate
from svhn.training import crop, photo, six_heads
from svhn.training.base import Mixture

RECIPES = {"report": six_heads, "crop": crop, "photo": photo}
SELECTED_BY = {"report": "slot_accuracy", "crop": "sequence_accuracy", "photo": "sequence_accuracy"}


def build_job(
    settings: Settings, reader: Reader, splits: Mapping[str, Photos], parent: Variables | None = None
) -> loop.Job:
    """`parent` takes the place of the random first weights."""
    share = settings.data.synthetic_share
    # A small set does not wait for thousands of generated photos that it would hardly use.
    pool_size = min(settings.data.synthetic_pool, 20 * len(splits["train"]))
    pool = Photos.whole(sources.synthetic(pool_size)) if share else Photos([])
    mixture = Mixture(splits["train"], pool, share, settings.batch_size, settings.seed)
    recipe = RECIPES[settings.model.kind].recipe(reader, mixture)
    steps = mixture.plan.steps(settings.epochs)
    phase = loop.Phase(
        recipe.loss,
        optimizers.build(settings.optimizer, steps),
        mixture.plan,
        steps,
        recipe.load,
        validate_every=-(-steps // settings.validations),
    )

    def validate(variables: Variables) -> Metrics:
        scores = evaluate(reader, variables, splits["validation"]).scores()
        return {name: scores[name] for name in ("sequence_accuracy", "slot_accuracy")}

    return loop.Job(
        recipe.initialize, [phase], validate, SELECTED_BY[settings.model.kind], lambda fresh: parent or fresh
    )
