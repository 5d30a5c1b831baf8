"""METEOR and SPICE, which are Java programs that pycocoevalcap brings and runs."""

import importlib.util
import shutil
import subprocess
from collections.abc import Sequence

from captioning.metrics.tokenizer import tokenize
from common.errors import UserError

NEEDS = {
    "meteor": "a working Java with 2 GB of memory",
    "spice": "Java 8 to 14 and, the first time, a download from nlp.stanford.edu into pycocoevalcap's folder",
}


def score(name: str, candidates: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    """`name` is "meteor" or "spice"."""
    if not importlib.util.find_spec("pycocoevalcap"):
        raise UserError(f'{name.upper()} needs an extra. In optotype\'s checkout, run: pip install ".[java]"')
    if not shutil.which("java"):
        raise UserError(f"{name.upper()} needs Java. Install it, so that `java` is on the PATH.")
    from pycocoevalcap.meteor.meteor import Meteor
    from pycocoevalcap.spice.spice import Spice

    truth = {image: [" ".join(tokenize(text)) for text in texts] for image, texts in enumerate(references)}
    results = {image: [" ".join(tokenize(text))] for image, text in enumerate(candidates)}
    scorer = None
    try:
        scorer = Meteor() if name == "meteor" else Spice()
        return float(scorer.compute_score(truth, results)[0])
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        if isinstance(scorer, Meteor):  # it fails with its lock held, and its destructor would wait forever
            scorer.lock.release()
        cause = "Java stopped" if isinstance(error, ValueError | subprocess.SubprocessError) else error
        raise UserError(f"{name.upper()} failed ({cause}). It needs {NEEDS[name]}.") from error
