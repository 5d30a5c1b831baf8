import numpy as np
import pytest

from captioning.metrics.tokenizer import tokenize
from captioning.text import corpus, vocabulary
from captioning.text.tokenizer import Tokenizer, split_words
from captioning.text.vocabulary import END, UNKNOWN


def build(captions, min_count=1, max_words=20, **options):
    return corpus.build(captions, vocabulary.learn(captions, min_count), max_words, **options)


def test_words_seen_more_than_four_times_are_kept():
    built = build([["a dog"] * 40, ["A cat."] * 5, ["a yak"] * 4], min_count=5)
    assert built.tokenizer.words == ["a", "dog", "cat"]
    tokens, mask = built.padded(np.array([48]), 4)
    assert tokens[mask].tolist() == [4, UNKNOWN, END]
    assert built.pictures.tolist() == [0] * 40 + [1] * 5 + [2] * 4


def test_the_threshold_drops_for_a_small_set():
    assert len(vocabulary.learn([["a dog runs"], ["a cat sits"]], min_count=5).words) == 5


def test_a_caption_that_was_cut_short_gets_no_end_token_and_is_counted():
    built = build([["a " * 20, "a " * 21, "a " * 30]])
    rows = [tokens[mask].tolist() for tokens, mask in zip(*built.padded(np.arange(3), 21), strict=True)]
    assert (rows, built.cut) == ([[4] * 20 + [END], [4] * 20, [4] * 20], 2)


@pytest.mark.parametrize(
    ("longest", "at_least", "limit", "cut"),
    [(5, 20, 20, 0), (27, 20, 27, 0), (27, 40, 40, 0), (300, 20, 255, 1)],
)
def test_the_automatic_limit_follows_the_longest_caption(longest, at_least, limit, cut):
    built = build([["a dog"], ["猫" * longest]], max_words=0, at_least=at_least)
    assert (built.max_words, built.cut) == (limit, cut)


def test_subwords_are_mapped_to_their_words():
    class Pieces(Tokenizer):
        __len__ = encode = None

        def decode(self, ids):
            return "".join(map([" A", " Dal", "ma", "tian", " runs", "."].__getitem__, ids)).strip()

    assert Pieces().word_starts(range(6)) == [("A", 0), ("Dalmatian", 1), ("runs.", 4)]
    assert Pieces().scored_words(range(6)) == ["a", "dalmatian", "runs"]


@pytest.mark.parametrize(
    "text", ["the man's dog doesn't run", "un café à noël", "一只猫在睡觉", "人々が歩く", "a 3.5 t-shirt"]
)
def test_captions_read_naturally_and_score_as_they_were_written(text):
    words = vocabulary.learn([[text]], min_count=1)
    assert words.decode(words.encode(text)) == text
    assert tokenize(text) == split_words(text)


def test_brackets_are_not_words():
    assert split_words("A dog (brown).") == ["a", "dog", "brown"]
