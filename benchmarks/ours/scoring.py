"""Our side of the scoring row, tokenising included."""

import json
import re
from pathlib import Path

from benchmarks.worker import Facts, Work
from captioning import metrics
from captioning.data import coco_json
from captioning.metrics import tokenizer, treebank


def captions(data: Path, folder: Path) -> None:
    images = coco_json.read_annotations((data / "scoring/references.json").read_bytes(), "references.json")
    results = coco_json.read_results((data / "scoring/results.json").read_bytes(), "results.json")
    by_id = {str(image.id): image.captions for image in images}
    pair = [result.caption for result in results], [by_id[str(result.id)] for result in results]
    (folder / "captions.json").write_text(json.dumps(pair))


def score(folder: Path) -> Work:
    candidates, references = json.loads((folder / "captions.json").read_text())

    def work() -> Facts:
        # Start cold, as a new process would.
        tokenizer._scan_word.cache_clear()
        treebank.rules.cache_clear()
        re.purge()
        return metrics.score(candidates, references)

    return work
