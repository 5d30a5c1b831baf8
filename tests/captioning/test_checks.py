import numpy as np
import pytest

from captioning.metrics import Scorer
from captioning.scoring import checks
from captioning.text import corpus
from common.runs import uncertainty


def test_the_shares_of_suspect_captions():
    captions = [text.split() for text in ("a dog", "a dog", "a cat on a", "a man with")]
    found = checks.caption_checks(captions, np.array([1, 1, 1, 0], bool), corpus.hash_captions(captions[2:3]))
    assert found == {"distinct": 0.75, "copied": 0.25, "cut_off": 0.25, "dangling": 0.5}


def test_shuffling_leaves_no_picture_its_own_caption():
    captions = ["dog runs", "cat sits", "man walks"]
    assert checks.shuffled_cider(captions, Scorer([[caption] for caption in captions])) == 0


def test_the_confidence_gap_compares_the_surer_half_with_the_other():
    assert checks.confidence_gap([0.9, 0.1, 0.8, 0.2], np.array([1.0, 0.5, 2.0, 0.0])) == 1.25


@pytest.mark.parametrize(
    ("references", "reason"),
    [
        ([["a dog runs"]], "one image"),
        ([["a dog runs", "a cat"], ["A cat.", "A dog runs!", "a dog"]], "share their references"),
    ],
)
def test_cider_is_none_where_no_phrase_has_weight(references, reason):
    scorer = Scorer(references)
    assert scorer.score(["a dog runs"] * len(references))["cider"] is None and reason in scorer.why_no_cider
    assert Scorer([*references, ["a bird"]]).why_no_cider is None


def test_the_bootstrap_interval_matches_the_normal_one():
    scores = np.random.default_rng(0).exponential(size=1000)
    error = 1.96 * scores.std() / np.sqrt(1000)
    assert uncertainty.bootstrap_interval(scores) == pytest.approx(
        (scores.mean() - error, scores.mean() + error), abs=0.006
    )
