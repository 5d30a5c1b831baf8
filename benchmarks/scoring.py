"""Times our scorer beside pycocoevalcap, tokenising included: python -m benchmarks.scoring DATA_FOLDER.

The folder holds references.json and results.json, or a scoring/ folder that does. The peer needs Java.
"""

import argparse
import re
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from captioning import coco_json, metrics
from captioning.metrics import tokenizer, treebank
from common.cli import command, print_json


def score_ours(candidates: Sequence[str], references: Sequence[Sequence[str]]) -> dict:
    # Start cold, as a new process would.
    tokenizer._scan_word.cache_clear()
    treebank.rules.cache_clear()
    re.purge()
    return metrics.score(candidates, references)


def score_peer(candidates: Sequence[str], references: Sequence[Sequence[str]]) -> dict:
    tokenize = PTBTokenizer().tokenize
    truth = tokenize({image: [{"caption": text} for text in texts] for image, texts in enumerate(references)})
    results = tokenize({image: [{"caption": text}] for image, text in enumerate(candidates)})
    bleus, _ = Bleu().compute_score(truth, results, verbose=0)
    return {
        **{f"bleu{order}": value for order, value in enumerate(bleus, 1)},
        "rouge_l": Rouge().compute_score(truth, results)[0],
        "cider": Cider().compute_score(truth, results)[0],
    }


@command
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DATA_FOLDER")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    folder = arguments.folder / "scoring" if (arguments.folder / "scoring").is_dir() else arguments.folder
    images = coco_json.read_annotations((folder / "references.json").read_bytes(), "references.json")
    results = coco_json.read_results((folder / "results.json").read_bytes(), "results.json")
    captions = {str(image.id): image.captions for image in images}
    inputs = [result.caption for result in results], [captions[str(result.id)] for result in results]

    seconds: dict[str, list[float]] = {"ours": [], "pycocoevalcap": []}
    scores = {}
    for _ in range(arguments.repeats):
        for name, scorer in (("ours", score_ours), ("pycocoevalcap", score_peer)):
            start = time.perf_counter()
            scores[name] = scorer(*inputs)
            seconds[name].append(time.perf_counter() - start)
    differences = [abs(value - scores["pycocoevalcap"][metric]) for metric, value in scores["ours"].items()]
    print_json(
        {
            "images": len(results),
            "scores": scores["ours"],
            "largest_difference": max(differences),
            "seconds": seconds,
            "speedup": statistics.median(seconds["pycocoevalcap"]) / statistics.median(seconds["ours"]),
        }
    )


if __name__ == "__main__":
    main()
