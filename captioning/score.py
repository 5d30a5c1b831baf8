"""Prints BLEU-1..4, ROUGE-L and CIDEr-D of a COCO results file, as coco-caption computes them."""

import logging
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

from captioning import metrics
from captioning.data import coco_json
from captioning.metrics import java
from common.errors import UserError
from common.system.commands import Parser, entry_point, print_json

logger = logging.getLogger("optotype")


def score_files(
    references_path: Path, results_path: Path, also: Sequence[str] = ()
) -> dict[str, float | None]:
    """Scores the images that have a result, and only those, as coco-caption does."""
    images = coco_json.read_annotations(references_path.read_bytes(), str(references_path))
    results = coco_json.read_results(results_path.read_bytes(), str(results_path))
    if flagged := sum(len(image.flagged) for image in images):
        unjudged = {str(image.id) for image in images if image.flagged and not image.captions}
        results = [result for result in results if str(result.id) not in unjudged]
        logger.warning(
            "Left out %d flagged captions, and %d images that have no other.", flagged, len(unjudged)
        )
    if not results:
        raise UserError(f"{results_path} holds no results. Give a caption for at least one image.")
    references = {str(image.id): image.captions for image in images if image.captions}
    if unknown := [result.id for result in results if str(result.id) not in references]:
        raise UserError(
            f"{references_path} has no captions for {len(unknown)} of the {len(results)} images in "
            f"{results_path}, such as {unknown[0]!r}. Give the references of the split that was captioned."
        )
    if unscored := len(references) - len(results):
        logger.warning("Not scored, for lack of a result: %d of %d images.", unscored, len(references))
    candidates, truth = (
        [result.caption for result in results],
        [references[str(result.id)] for result in results],
    )
    scorer = metrics.Scorer(truth)
    if scorer.why_no_cider:
        logger.warning(scorer.why_no_cider)
    return scorer.score(candidates) | {name: java.score(name, candidates, truth) for name in also}


@entry_point
def main() -> None:
    parser = Parser(__doc__, prog="python -m captioning.score")
    parser.add_argument(
        "--references", type=Path, required=True, metavar="FILE", help="COCO annotations JSON"
    )
    parser.add_argument("--results", type=Path, required=True, metavar="FILE", help="COCO results JSON")
    for name in java.NEEDS:
        parser.add_argument(f"--{name}", action="store_true", help=f"also {name.upper()}, which needs Java")
    arguments = parser.parse_args()
    # SPICE prints from Python and from Java, and standard output is for the scores.
    sys.stdout = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), 1)
    with redirect_stdout(sys.stderr):
        also = [name for name in java.NEEDS if getattr(arguments, name)]
        scores = score_files(arguments.references, arguments.results, also)
    print_json(scores)


if __name__ == "__main__":
    main()
