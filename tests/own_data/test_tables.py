import csv
import io
import json
import random

import pytest

from common.data.own import tables
from common.data.own.listing import SHARED_COLUMNS
from common.data.own.tables import Column
from common.errors import UserError

COLUMNS = SHARED_COLUMNS | {"caption": Column((r"captions?\d*", "text"), True, is_text=True)}
CLEAN = 'image,caption\na.jpg,"un café, noir"\nb.jpg,007\n'
EXPECTED = [("a.jpg", "un café, noir"), ("b.jpg", "007")]


def read(content, name="t.csv"):
    rows = tables.read(content.encode() if isinstance(content, str) else content, name, COLUMNS)
    return [(row.text("image"), caption) for row in rows for caption in row.cells["caption"]]


FORMS = {
    "clean": CLEAN,
    "semicolons": "image;caption\na.jpg;un café, noir\nb.jpg;007",
    "tabs": "image\tcaption\na.jpg\tun café, noir\nb.jpg\t007\n",
    "bars": "image_name| comment_number| text\na.jpg| 0| un café, noir\nb.jpg| 0| 007\n",
    "separator hint": "sep=;\r\nimage;caption\r\na.jpg;un café, noir\r\nb.jpg;007\r\n",
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t", 2).replace("g,", "g\t").encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "header case and spaces": CLEAN.replace("image,caption", " File Name , CAPTION "),
    "file": CLEAN.replace("image", "file"),
    "file_name and text": CLEAN.replace("image,caption", "file_name,text"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,\n \n"),
    "title": 'My "best photos; 2026\n,\n' + CLEAN,
    "index and empty columns": ',image,caption,,\n0,a.jpg,"un café, noir",,\n1,b.jpg,007,,\n',
    "spaces after commas": 'image, caption\na.jpg, "un café, noir"\nb.jpg, 007 \n',
    "joined files": CLEAN.replace("b.jpg", "image,caption\nb.jpg"),
    "caption columns": 'caption 1,image,caption 2\n"un café, noir",a.jpg,\n,b.jpg,007\n',
    "lists": "image,captions\na.jpg,\"['un café, noir']\"\nb.jpg,['007']\n",
    "json lines": '{"File": "a.jpg", "text": "un café, noir"}\r\n\n{"image": "b.jpg", "caption": ["007"]}',
    "json list": json.dumps([{"image": image, "caption": caption} for image, caption in EXPECTED], indent=1),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_gives_the_clean_rows(form):
    assert read(FORMS[form]) == EXPECTED


@pytest.mark.parametrize(
    ("encoding", "caption"),
    [
        *(("cp1252", caption) for caption in ("é", "a naïve piñata", "it’s 5 €", "São Paulo", "über", "ça")),
        *(("utf-8", caption) for caption in ("é", "猫", "ÀÉÎõü", "😀")),
        ("gbk", "一只狗在草地上跑"),
        ("cp1251", "собака бежит по траве"),
    ],
)
def test_a_short_file_keeps_its_letters(encoding, caption):
    assert read(f"image,caption\r\na.jpg,{caption}\r\n".encode(encoding)) == [("a.jpg", caption)]


def test_a_list_as_numpy_prints_it_keeps_its_captions_apart():
    content = 'image,captions\na.jpg,"[\'a dog\' ""it\'s a cat""\n \'a bird\']"'
    assert [caption for _, caption in read(content)] == ["a dog", "it's a cat", "a bird"]


@pytest.mark.parametrize("caption", ["[...]", "[None]", "[1e3]", "[]", "[['a'], ...]", "[sic] a dog [sic]"])
def test_brackets_around_anything_but_strings_are_prose(caption):
    assert read(f'image,caption\na.jpg,"{caption}"') == [("a.jpg", caption)]


def test_in_a_text_file_a_caption_runs_to_the_end_of_its_line():
    assert read(CLEAN.replace('"', ""), "captions.txt") == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace('"', ""), "row 2: it has more cells"),
        (CLEAN.replace('noir"', "noir"), "row 2: a quotation mark is not closed"),
        ('image,caption\na.jpg,"a dog\nb.jpg,a nail of 3"\n', "row 2: a quotation mark is not closed"),
        ("a.jpg,a dog\n", "no header row with the columns image and caption"),
        ("", "no header row"),
        ("image,photo,caption\n", "row 1: each of the columns 'image', 'photo'"),
        ('{"image": "a.jpg", "caption": "x"}\n{"image": ', "row 2 is not valid JSON"),
        ('{"image": "a.jpg"}', 'no "caption"'),
    ],
)
def test_an_unclear_file_is_refused_with_its_cause(content, message):
    with pytest.raises(UserError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("text", "digits"), [("007", "007"), ("'007", "007"), ('="007"', "007"), ("7.0", "7")]
)
def test_digits_stay_text(text, digits):
    assert tables.Row("row 2", {"number": [text]}).digits("number") == digits


@pytest.mark.parametrize("text", ["1,000", "1.000", "1.2E+5", "12a", "-3", "٣"])
def test_anything_else_is_not_taken_for_a_number(text):
    with pytest.raises(UserError, match="row 2: the number"):
        tables.Row("row 2", {"number": [text]}).digits("number")


@pytest.mark.parametrize("seed", range(30))
def test_whatever_a_csv_writer_wrote_comes_back(seed):
    draw = random.Random(seed)
    rows = [(f"{n}.jpg", "x" + "".join(draw.choices('ab ,;\t|"\n\\é猫', k=9)) + "y") for n in range(9)]
    file = io.StringIO()
    writer = csv.writer(
        file, delimiter=draw.choice(",;\t"), quoting=draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    )
    writer.writerows([("image", "caption"), *rows])
    assert read(file.getvalue().encode(draw.choice(["utf-8", "utf-8-sig", "utf-16"]))) == rows
