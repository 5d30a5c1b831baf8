import json
import subprocess
import sys
from pathlib import Path

import pytest

from captioning import metrics
from captioning.data import coco_json
from captioning.data.coco_json import AnnotatedImage
from captioning.score import score_files
from common.errors import UserError

CAPTIONS = {42: ["A dog runs.", "The dog's ball"], "cat": ["Un café noir"], 7: ["Two birds fly"]}
REFERENCES = {
    "annotations": [{"image_id": id_, "caption": text} for id_, texts in CAPTIONS.items() for text in texts]
}
RESULTS = [{"image_id": "cat", "caption": "un café"}, {"image_id": "42", "caption": "a dog sits"}]
EXPECTED = metrics.score(["un café", "a dog sits"], [CAPTIONS["cat"], CAPTIONS[42]])


def write(folder, references=REFERENCES, results=RESULTS, encoding="utf-8"):
    paths = folder / "references.json", folder / "results.json"
    for path, content in zip(paths, (references, results), strict=True):
        is_raw = isinstance(content, bytes)
        path.write_bytes(content if is_raw else json.dumps(content, ensure_ascii=False).encode(encoding))
    return paths


def run(references, results, python_flags=()):
    flags = [f"--references={references}", f"--results={results}"]
    command = [sys.executable, *python_flags, "-m", "captioning.score", *flags]
    return subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])


def test_command_scores_only_images_with_results_and_imports_no_jax(tmp_path):
    process = run(*write(tmp_path), python_flags=["-X", "importtime"])
    assert json.loads(process.stdout) == EXPECTED
    assert "1 of 3 images" in process.stderr
    imported = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "numpy" in imported
    assert "jax" not in imported


def test_command_says_why_one_image_has_no_cider(tmp_path):
    process = run(*write(tmp_path, results=RESULTS[:1]))
    assert json.loads(process.stdout)["cider"] is None
    assert "CIDEr is undefined" in process.stderr


def test_pictures_that_share_their_references_have_no_cider(tmp_path, caplog):
    same = {"annotations": [{"image_id": id_, "caption": "A dog runs."} for id_ in CAPTIONS]}
    assert score_files(*write(tmp_path, references=same))["cider"] is None
    assert "share their references" in caplog.text


def test_command_reports_a_missing_file_in_one_line(tmp_path):
    process = run(tmp_path / "absent.json", tmp_path / "results.json")
    assert (process.returncode, process.stdout) == (1, "")
    (line,) = process.stderr.splitlines()
    assert "absent.json" in line


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_byte_order_marks_are_understood(tmp_path, encoding):
    assert score_files(*write(tmp_path, encoding=encoding)) == EXPECTED


def test_a_whole_float_is_the_same_id(tmp_path):
    assert score_files(*write(tmp_path, results=[RESULTS[0], RESULTS[1] | {"image_id": 42.0}])) == EXPECTED


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"references": RESULTS, "results": REFERENCES}, "references.json holds a list, like a results file"),
        ({"results": REFERENCES}, "results.json holds annotations"),
        ({"references": {"images": []}}, 'no "annotations" list'),
        ({"references": REFERENCES | {"images": 3}}, '"images" is not a list'),
        (
            {"references": REFERENCES | {"images": [{"id": 1, "file_name": n} for n in "ab"]}},
            "of another file",
        ),
        (
            {"references": {"annotations": [{"image_id": 1, "bbox": []}]}},
            'annotation 1 has no usable "caption"',
        ),
        ({"references": {"annotations": [], "images": [{"id": 42}]}}, "no captions for 2 of the 2"),
        ({"results": []}, "no results"),
        ({"results": {"42": "a dog"}}, "no list"),
        ({"results": [*RESULTS, {"image_id": 9, "caption": ""}]}, "no captions for 1 of the 3 .* such as 9"),
        (
            {"results": [*RESULTS, {"image_id": 42, "caption": ""}]},
            "result 3 is a second caption for image 42",
        ),
        ({"results": ["a dog"]}, 'no usable "image_id"'),
        ({"results": [{"image_id": True, "caption": ""}]}, 'no usable "image_id"'),
        ({"results": [{"image_id": 42, "caption": ["a dog"]}]}, 'no usable "caption"'),
        ({"results": b""}, "not valid JSON"),
        ({"results": b'{"image_id": 42}\n{"image_id": 7}\n'}, "not valid JSON"),
        ({"results": b"[" * 200_000}, "not valid JSON"),
        ({"encoding": "latin-1"}, "not UTF-8"),
    ],
)
def test_mistakes_are_named(tmp_path, files, message):
    with pytest.raises(UserError, match=message):
        score_files(*write(tmp_path, **files))


def test_annotations_keep_the_order_and_names_of_listed_images():
    listed = [{"id": 7, "file_name": "birds.jpg"}, {"id": 8, "file_name": "bare.jpg"}, {"id": "42"}]
    assert coco_json.read_annotations(json.dumps(REFERENCES | {"images": listed}).encode(), "file") == [
        AnnotatedImage(7, "birds.jpg", CAPTIONS[7]),
        AnnotatedImage(8, "bare.jpg", []),
        AnnotatedImage("42", None, CAPTIONS[42]),
        AnnotatedImage("cat", None, CAPTIONS["cat"]),
    ]


def test_real_captions_get_pycocoevalcaps_scores(real_data):
    scores = score_files(real_data / "scoring/references.json", real_data / "scoring/results.json")
    recorded = [0.568203, 0.357640, 0.214166, 0.128778, 0.398795, 0.492887]
    assert list(scores.values()) == pytest.approx(recorded, abs=1e-6)
