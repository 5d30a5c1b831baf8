from pathlib import Path

import numpy as np
import pytest

from captioning.models.smolvlm import END, PROMPT
from captioning.text import corpus
from captioning.text.subwords import Subwords, as_sentence
from common.errors import UserError


@pytest.fixture(scope="module")
def subwords(tiny):
    return Subwords(Path(tiny, "tokenizer.json"), PROMPT, END)


def test_any_text_keeps_its_spelling_and_holds_no_control_token(subwords):
    random = np.random.default_rng(0)
    words = ["Rex", "McDonald's", "naïve", "犬", "🐕", "red", "3.5", ",", END, "<image>", "<|im_start|>"]
    for _ in range(200):
        text = " ".join(random.choice(words, random.integers(1, 8)))
        ids = subwords.encode(text.replace(" ", " \n"))
        assert subwords.decode(ids) == text
        assert not {*subwords.special.banned, subwords.special.end} & set(ids)


def test_a_caption_cut_inside_a_character_loses_just_that_one(subwords):
    assert subwords.decode(subwords.encode("a 犬猫")[:-1]) == "a 犬"


def test_a_capital_does_not_hide_a_repeat(subwords):
    assert subwords.special.lower_case[subwords.encode("Q")[-1]] == subwords.encode("q")[-1]


@pytest.mark.parametrize("text", ["Рыжая собака бежит за белой собакой", "一只狗和一只猫"])
def test_the_rule_against_repeats_leaves_other_scripts_their_letters(subwords, text):
    def repeats(size):
        phrases = np.lib.stride_tricks.sliding_window_view(subwords.encode(text), size)
        return len(np.unique(phrases, axis=0)) < len(phrases)

    foreign, english = (
        corpus.build([[each]], subwords, 0) for each in (text, "a red circle above a square.")
    )
    size = foreign.no_repeat_ngram(3)
    assert repeats(3) and not repeats(size)
    assert foreign.no_repeat_ngram(size) == size  # a run's own settings may be given again
    assert (foreign.no_repeat_ngram(0), english.no_repeat_ngram(3)) == (0, 3)


@pytest.mark.parametrize(
    ("text", "sentence"),
    [
        ("a dog runs", "A dog runs."),
        ("A man 's dog , Rex , does n't run .", "A man's dog, Rex, doesn't run."),
        ("iPhone on a .5 m desk,", "iPhone on a .5 m desk."),
        ('a sign says "Stop!"', 'A sign says "Stop!"'),
        ("一只狗。", "一只狗。"),
    ],
)
def test_sentences(text, sentence):
    assert as_sentence(text) == sentence


def test_a_damaged_file_is_named(tmp_path):
    (tmp_path / "tokenizer.json").write_text("{")
    with pytest.raises(UserError, match=r"tokenizer\.json"):
        Subwords(tmp_path / "tokenizer.json", PROMPT, END)
