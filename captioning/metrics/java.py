"""METEOR and SPICE, which are Java programs that pycocoevalcap brings and runs."""

import importlib.util
import shutil
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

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
        scorer = _meteor() if name == "meteor" else Spice()
        return float(scorer.compute_score(truth, results)[0])
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        if isinstance(scorer, Meteor):  # it fails with its lock held, and its destructor would wait forever
            scorer.lock.release()
        cause = "Java stopped" if isinstance(error, ValueError | subprocess.SubprocessError) else error
        raise UserError(f"{name.upper()} failed ({cause}). It needs {NEEDS[name]}.") from error


def _meteor() -> Any:
    """Told where its paraphrases are, since it cannot find them by itself under a path with a space."""
    from pycocoevalcap.meteor import meteor

    words = f"java -jar -Xmx2G {meteor.METEOR_JAR} - - -stdio -l en -norm -a data/paraphrase-en.gz".split()
    pipes: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = subprocess.Popen(words, cwd=Path(meteor.__file__).parent, **pipes)
    scorer = meteor.Meteor.__new__(meteor.Meteor)
    scorer.meteor_p, scorer.lock = process, threading.Lock()
    return scorer
