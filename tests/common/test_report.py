import re

import numpy as np
import pytest
from scipy.stats import binomtest

from common.config.shared import Settings
from common.data.dataset import Dataset
from common.runs import publishing, report, uncertainty
from common.runs.glossary import Glossary
from launch.commands import find_task


def test_text_stays_text():
    text = "<script>alert(1)</script>"
    gallery = report.Gallery(text, [(np.zeros((4, 4), np.uint8), [text])])
    plot = report.Plot("p", [(text, report.panel(xlabel=text))])
    page = report.render(text, [report.Table("t", [text], [[text]]), gallery, plot], text).decode()
    assert "<script" not in page and page.count("&lt;script") == 9


@pytest.mark.parametrize("count", [1, 7, 50, 10_000])
def test_a_shares_interval_is_wilsons(count):
    for right in {0, count // 3, count}:
        expected = binomtest(right, count).proportion_ci(method="wilson")
        assert uncertainty.share_interval(right / count, count) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("task", "metrics", "score", "interval"),
    [
        (
            "svhn",
            {"slot_accuracy": 0.99, "sequence_accuracy": 0.9},
            "Whole numbers right: 90.00%",
            "82.56% to 94.48%",
        ),
        (
            "captioning",
            {"rouge_l": 0.4, "cider": 0.8, "cider_low": 0.7, "cider_high": 0.9},
            "CIDEr: 0.800",
            "0.700 to 0.900",
        ),
        ("captioning", {"rouge_l": 0.4, "cider": None}, "ROUGE-L: 0.400", ""),
        ("mnist", {"accuracy_closest_to_one": 0.5, "accuracy": 0.9}, "Accuracy: 90.00%", "82.56% to 94.48%"),
    ],
)
def test_the_headline_is_the_main_score_on_the_test_split(task, metrics, score, interval):
    glossary = Glossary(find_task(task).settings())
    headline = glossary.headline({"test": metrics | {"images": 100}, "validation": {"accuracy": 0.5}})
    assert headline.score == score and "100 test pictures" in headline.basis
    assert "".join(re.findall(r"about (.+) \(", headline.basis)) == interval


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("/home/ann/My Photos/a b.jpg", "a b.jpg"),
        ("~/photos/a.jpg", "a.jpg"),
        (r"C:\Users\ann\a.jpg", "a.jpg"),
        (r"\\server\ann\a.jpg", "a.jpg"),
        ("photos/2024/a.jpg", "photos/2024/a.jpg"),
    ],
)
def test_a_skipped_picture_is_named_without_its_owners_folders(typed, shown):
    reason = "tables/t.csv line 3: there is no picture "
    (table,) = publishing.about_data(Dataset({}, [reason + typed], {}, True), Glossary(Settings()))
    assert table.rows == [[reason + shown]]


def test_common_names_no_task(pytestconfig):
    words = re.compile(r"(?i)captioning|svhn|mnist|cider|bleu|sequence_accuracy")
    files = [path for path in pytestconfig.rootpath.glob("common/**/*.*") if path.suffix != ".pyc"]
    assert [path.name for path in files if words.search(path.read_text())] == []
