import random

import numpy as np
import pytest
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from captioning.metrics import Scorer, score
from captioning.metrics.cider import CiderD
from captioning.metrics.tokenizer import tokenize

WORDS = ["a", "dog", "cat", "on", "2 1/2", "red", "mat", "runs", "the", "sofa"]


def random_corpus(seed):
    """Few words, so that n-grams repeat and lengths tie. Some captions are empty, some words unseen."""
    generator = random.Random(seed)
    words = WORDS[: generator.randint(1, len(WORDS))]
    longest = generator.choice([1, 3, 8, 8, 15, 80])

    def caption(words):
        return " ".join(generator.choices(words, k=generator.randint(0, longest)))

    references = [
        [caption(words) for _ in range(generator.randint(1, 6))] for _ in range(generator.randint(2, 9))
    ]
    references[0].append("a dog")  # pycocoevalcap fails on references without a single word
    return [caption([*words, "emu", "yak"]) for _ in references], references


def for_peer(candidates, references):
    truth = {image: [" ".join(tokenize(text)) for text in texts] for image, texts in enumerate(references)}
    return truth, {image: [" ".join(tokenize(text))] for image, text in enumerate(candidates)}


def assert_equal_to_peer(candidates, references):
    inputs = for_peer(candidates, references)
    bleus, _ = Bleu().compute_score(*inputs, verbose=0)
    cider, ciders = Cider().compute_score(*inputs)
    expected = dict(zip(["bleu1", "bleu2", "bleu3", "bleu4"], bleus, strict=True))
    expected |= {"rouge_l": Rouge().compute_score(*inputs)[0], "cider": cider}
    assert score(candidates, references) == pytest.approx(expected, rel=1e-9, abs=1e-12)
    np.testing.assert_allclose(Scorer(references).image_ciders(candidates), ciders, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("seed", range(60))
def test_scores_equal_pycocoevalcap(seed):
    assert_equal_to_peer(*random_corpus(seed))


def test_a_word_repeated_hundreds_of_times_is_counted_in_full():
    assert_equal_to_peer(["dog " * 300, "cat " * 260], [["dog " * 290], ["cat " * 255]])


@pytest.mark.parametrize("seed", range(10))
def test_reward_takes_ids_and_any_choice_of_images(seed):
    candidates, references = random_corpus(seed)
    others = candidates[::-1]
    expected = np.array(
        [Cider().compute_score(*for_peer(texts, references))[1] for texts in (candidates, others)]
    )
    ids = {}

    def encode(text):
        return np.array([ids.setdefault(word, len(ids)) for word in text.split()], np.int32)

    reward = CiderD([[encode(text).tolist() for text in texts] for texts in references])
    sample, images = np.random.default_rng(seed).integers([2, len(references)], size=(12, 2)).T
    sampled = [
        encode((candidates, others)[which][image]) for which, image in zip(sample, images, strict=True)
    ]
    np.testing.assert_allclose(reward.scores(images, sampled), expected[sample, images], atol=1e-12)
    assert reward.scores([], []).shape == (0,)


def test_cider_of_one_image_is_undefined():
    scores = score(["A dog runs on grass."], [["a dog runs on grass"]])
    assert scores.pop("cider") is None
    assert list(scores.values()) == pytest.approx([1.0] * 5)


@pytest.mark.parametrize(
    ("candidates", "references", "cider"),
    [(["", "..."], [["a dog"], ["a cat"]], 0.0), (["a dog", "a cat"], [[""], ["?"]], None)],
)
def test_no_words_on_one_side_scores_zero(candidates, references, cider):
    assert list(score(candidates, references).values()) == pytest.approx([0.0] * 5 + [cider], abs=1e-6)


def test_chinese_captions_get_credit_for_shared_characters():
    references = [["一只狗在草地上跑。"], ["两个人骑自行车。"]]
    assert score(["一只猫在草地上跑", "两个人骑自行车"], references)["bleu1"] == pytest.approx(14 / 15)


@pytest.mark.parametrize(
    ("candidates", "references", "message"),
    [
        ([], [], "at least one image"),
        (["a", "b"], [["a"], []], "a reference for every image"),
        (["a"], [["a"], ["b"]], "1 candidates"),
        (["a dog"], ["a dog"], "list of captions"),
    ],
)
def test_mismatched_arguments_are_refused(candidates, references, message):
    with pytest.raises((ValueError, TypeError), match=message):
        score(candidates, references)
