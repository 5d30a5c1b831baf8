import io
import json
from pathlib import Path

import pytest

from captioning.serving.submission import plan
from common.errors import UserError

INFO = json.dumps({"images": [{"id": 9, "file_name": "b.jpg"}, {"id": 8, "file_name": "a.jpg"}]})
PICTURES = {"test/a.jpg": "", "test/b.jpg": ""}


@pytest.fixture
def submit(tmp_path, monkeypatch):
    """Each picture's caption is its own name."""

    def run(files, *paths):
        for name, text in files.items():
            (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "data" / name).write_text(text)
        monkeypatch.chdir(tmp_path / "data")
        pictures, write = plan(list(map(Path, paths)))
        outcomes = [{"error": "damaged"} if "bad" in p.name else {"caption": p.name} for p in pictures]
        rows = [{"file": str(path)} | outcome for path, outcome in zip(pictures, outcomes, strict=True)]
        write(rows, None, output := io.StringIO())
        return {result["caption"]: result["image_id"] for result in json.loads(output.getvalue())}

    return run


@pytest.mark.parametrize(
    ("lists", "paths"),
    [
        ({"annotations/image_info_test2014.json": INFO}, ["test"]),
        ({"annotations/image_info_test2014.json": INFO}, ["."]),
        ({"annotations/image_info_test2014.json": INFO}, ["test/a.jpg", "test/b.jpg"]),
        ({"annotations/image_info_test2014.json": INFO}, ["annotations/image_info_test2014.json"]),
        ({"far/away/dev.json": INFO, "test/c.jpg": ""}, ["far/away/dev.json", "test"]),
        ({"test/ids.csv": "id,image\n8,a.jpg\n9,b.jpg\n8,a.jpg", "notes.csv": "x,y\n1,2"}, ["test"]),
        ({"ids.csv": "file_name;id\ntest\\a.jpg;8\ntest\\b.jpg;9"}, ["ids.csv"]),
        ({"a.csv": "image,id\ntest/a.jpg,8\ntest/b.jpg,9\nold/a.jpg,1", "old/a.jpg": ""}, ["test"]),
    ],
)
def test_ids_come_from_a_list_that_is_named_or_near(submit, lists, paths):
    assert submit(PICTURES | lists, *paths) == {"a.jpg": 8, "b.jpg": 9}


def test_cocos_names_give_ids_unless_a_list_does_and_a_damaged_picture_is_left_out(submit):
    names = ["COCO_val2014_000000000042.jpg", "000000000139.jpg", "000000000007.jpg", "bad.jpg"]
    files = dict.fromkeys(names, "") | {"ids.csv": "image,id\n000000000007.jpg,007\nbad.jpg,1"}
    assert submit(files, ".") == dict(zip(names, [42, 139, "007"], strict=False))


@pytest.mark.parametrize(
    ("files", "path", "message"),
    [
        (PICTURES, "test", "a.jpg has no id"),
        (PICTURES | {"ids.csv": "image,id\na.jpg,1\nb.jpg,1"}, "test", "both have the id 1"),
        (PICTURES | {"ids.csv": "image,id\na.jpg,1", "image_info_x.json": INFO}, "test", "a second id"),
        (PICTURES | {"ids.csv": "image,id\nc.jpg,1"}, "ids.csv", "c.jpg, which is not here"),
        (PICTURES | {"ids.csv": "image,id\na.jpg,"}, "ids.csv", "row 2 has no id"),
        (PICTURES | {"ids.csv": "image,caption\na.jpg,a dog"}, "ids.csv", "columns image and id"),
    ],
)
def test_a_missing_or_doubtful_id_is_refused(submit, files, path, message):
    with pytest.raises(UserError, match=message):
        submit(files, path)
