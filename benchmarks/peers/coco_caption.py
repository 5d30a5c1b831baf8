"""pycocoevalcap's BLEU and CIDEr, with its Java tokenizer. Our side computes ROUGE-L as well."""

import json
from pathlib import Path

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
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
            "cider": Cider().compute_score(truth, results)[0],
        }

    return work
