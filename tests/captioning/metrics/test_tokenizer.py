import json
import random
import shutil
import unicodedata
from pathlib import Path

import pytest
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from captioning.metrics.tokenizer import tokenize

# Made-up captions, with what pycocoevalcap 1.2's Java tokenizer gave for them.
RECORDED = json.loads(Path(__file__).with_name("treebank_tokens.json").read_bytes())
needs_java = pytest.mark.skipif(not shutil.which("java"), reason="coco-caption's tokenizer needs Java")


def disagreements_with_java(captions):
    # Java reads the captions as one text and can look into the next, so each is followed by a neutral one.
    batch = {place: [{"caption": text}, {"caption": "A dog"}] for place, text in enumerate(captions)}
    java = [tokens for tokens, _ in PTBTokenizer().tokenize(batch).values()]
    ours = [" ".join(tokenize(text)) for text in captions]
    return [row for row in zip(captions, java, ours, strict=True) if row[1] != row[2]]


@pytest.mark.parametrize("caption", RECORDED)
def test_gives_the_recorded_java_tokens(caption):
    assert " ".join(tokenize(caption)) == RECORDED[caption]


@needs_java
def test_agrees_with_java_on_random_jumbles_of_words_and_marks():
    generator = random.Random(0)
    words = [word for caption in RECORDED for word in caption.split()]
    marks = [*".,-'\"/&()!?:;$%#@*+=_[]<>’‘“”—…`aAdnst15", *" " * 20]
    jumbles = [
        "".join(generator.choice(generator.choice([words, marks])) for _ in range(generator.randint(1, 6)))
        for _ in range(5000)
    ]
    assert disagreements_with_java([*RECORDED, *jumbles]) == []


@needs_java
def test_agrees_with_java_on_real_captions(real_data):
    captions = [
        annotation["caption"]
        for path in [
            real_data / "scoring/references.json",
            *real_data.glob("coco/annotations/captions_*.json"),
        ]
        for annotation in json.loads(path.read_bytes())["annotations"]
    ]
    lines = (real_data / "flickr8k/Flickr8k.token.txt").read_text(encoding="utf-8").splitlines()
    assert disagreements_with_java(captions + [line.split("\t")[1] for line in lines]) == []


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\r", "\f", "\x85", "\u2028"])
@pytest.mark.parametrize("start", ["Two dogs", "Two. Dogs"])
def test_line_breaks_separate_words(start, line_break):
    assert tokenize(f"{start}{line_break}run.{line_break}") == ["two", "dogs", "run"]


def test_both_spellings_of_an_accent_give_the_same_word():
    assert tokenize(unicodedata.normalize("NFD", "Un café-théâtre.")) == ["un", "café-théâtre"]


def test_chinese_and_japanese_are_split_into_characters_without_punctuation():
    assert tokenize("一只狗，在看“iPhone 12”。") == [*"一只狗在看", "iphone", "12"]
    assert tokenize("犬が「ボール」を、見る！") == [*"犬がボールを見る"]


def test_any_text_gives_tokens_without_spaces():
    generator = random.Random(0)
    for _ in range(300):
        text = "".join(chr(generator.randrange(generator.choice([128, 0x3100, 0x110000]))) for _ in range(20))
        assert all(token and not set(token) & set(" \n") for token in tokenize(text))


def test_a_long_text_without_spaces_loses_nothing():
    assert tokenize("dog,cat;" * 500) == ["dog", "cat"] * 500
