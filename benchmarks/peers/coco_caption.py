"""pycocoevalcap's scores, with its Java tokenizer."""

import json
from pathlib import Path

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from benchmarks.worker import Facts, Work


def score(folder: Path) -> Work:
    candidates, references = json.loads((folder / "captions.json").read_text())

    def work() -> Facts:
        tokenize = PTBTokenizer().tokenize
        truth = tokenize({n: [{"caption": text} for text in texts] for n, texts in enumerate(references)})
        results = tokenize({n: [{"caption": text}] for n, text in enumerate(candidates)})
        bleus, _ = Bleu().compute_score(truth, results, verbose=0)
        return {
            **{f"bleu{order}": value for order, value in enumerate(bleus, 1)},
            "rouge_l": Rouge().compute_score(truth, results)[0],
            "cider": Cider().compute_score(truth, results)[0],
        }

    return work
