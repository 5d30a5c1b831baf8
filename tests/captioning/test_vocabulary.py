import pytest

from captioning.metrics.tokenizer import tokenize
from captioning.text import corpus
from captioning.text.vocabulary import END, PAD, UNKNOWN, join_words, split_words


def test_words_seen_more_than_four_times_are_kept():
    built = corpus.build([["a dog"] * 40, ["A cat."] * 5, ["a yak"] * 4], min_count=5, max_words=20)
    assert built.vocabulary.words == ["a", "dog", "cat"]
    assert built.tokens[-1, :4].tolist() == [4, UNKNOWN, END, PAD]
    assert built.pictures.tolist() == [0] * 40 + [1] * 5 + [2] * 4


def test_the_threshold_drops_for_a_small_set():
    assert (
        len(corpus.build([["a dog runs"], ["a cat sits"]], min_count=5, max_words=20).vocabulary.words) == 5
    )


def test_a_caption_that_was_cut_short_gets_no_end_token():
    built = corpus.build([["a " * 20, "a " * 21]], min_count=1, max_words=20)
    assert built.tokens.tolist() == [[4] * 20 + [END], [4] * 20 + [PAD]]


@pytest.mark.parametrize(
    "text", ["the man's dog doesn't run", "un café à noël", "一只猫在睡觉", "人々が歩く", "a 3.5 t-shirt"]
)
def test_captions_read_naturally_and_score_as_they_were_written(text):
    assert join_words(split_words(text)) == text
    assert tokenize(text) == split_words(text)


def test_brackets_are_not_words():
    assert split_words("A dog (brown).") == ["a", "dog", "brown"]
