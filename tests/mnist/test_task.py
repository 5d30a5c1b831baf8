import json
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import confusion_matrix
from sklearn.svm import LinearSVC

import mnist
from common import config as configs
from common.errors import UserError
from common.runs.folder import Folder
from mnist import compare, task
from mnist.config import Settings
from mnist.data import demo, sources
from mnist.training import layer_search
from tests.browser import open_page, open_report

TRAIN, TEST = demo.digits(600, seed=0), demo.digits(50, seed=1)
SMALL = {
    "ridge": {},
    "svm": {"svm.costs": "1e-6,0.01", "svm.cost": "0"},
    "kernel": {"kernel.features": "150"},
    "mlp": {
        "batch_size": "32",
        "epochs": "3",
        "optimizer.learning_rate": "0.01",
        "mlp.search.candidates": "[[1],[32]]",
        "mlp.search.subsets": "300",
        "mlp.search.folds": "2",
    },
    "cnn": {"batch_size": "32", "epochs": "4", "cnn.stages": "[[8],[16]]"},
}


def configure(method, source, /, **overrides):
    overrides = SMALL[method] | {"data.source": str(source)} | overrides
    return configs.load(f"configs/mnist_{method}.py", overrides, Settings)


def evaluate(folder, split=None, source=None):
    return task.evaluate(folder, split, source and str(source))


def read(folder, name):
    return json.loads((folder / name).read_text())


@pytest.fixture(scope="module")
def source(tmp_path_factory, write_idx):
    return write_idx(tmp_path_factory.mktemp("digits"), train=TRAIN, t10k=TEST)


@pytest.fixture(scope="module")
def trained(source, tmp_path_factory):
    runs = tmp_path_factory.mktemp("runs")

    def folder(method):
        if not (runs / method).exists():
            task.train(configure(method, source), runs / method)
        return runs / method

    return folder


@pytest.mark.parametrize("method", SMALL)
def test_each_method_learns_and_predicts_as_it_was_scored(trained, method):
    folder = trained(method)
    results, tables = read(folder, "results.json"), read(folder, "tables.json")
    assert results["test"]["accuracy"] > 0.8
    rows = mnist.load(folder).predict(TEST[0])
    assert confusion_matrix(TEST[1], [row["digit"] for row in rows]).tolist() == tables["test"]["confusion"]
    assert np.mean([row["confidence"] for row in rows]) == pytest.approx(
        results["test"]["accuracy"], abs=0.12
    )
    page = (folder / "report.html").read_text()
    assert all(title in page for title in ("Confusion matrix", "false negatives", "Worst mistakes"))
    assert ("Weights" in page) == (method in ("ridge", "svm"))


def test_the_final_ridge_is_fitted_on_all_training_pictures(trained):
    folder = trained("ridge")
    selection = read(folder, "tables.json")["selection"]
    assert selection["chosen"] == selection["values"][np.argmax(selection["accuracies"])]
    peer = RidgeClassifier(selection["chosen"]).fit(TRAIN[0].reshape(-1, 784) / 255, TRAIN[1])
    weights = Folder.open(folder, Settings).model.load_arrays()["params"]["weights"]
    np.testing.assert_allclose(weights, peer.coef_.T, atol=1e-4)


def test_the_svm_takes_the_best_cost_and_is_refitted_on_all_training_pictures(trained):
    assert read(trained("svm"), "tables.json")["selection"]["chosen"] == 0.01
    peer = LinearSVC(C=0.01, dual=False, tol=1e-8).fit(TRAIN[0].reshape(-1, 784) / 255, TRAIN[1])
    weights = Folder.open(trained("svm"), Settings).model.load_arrays()["params"]["weights"]
    np.testing.assert_allclose(weights, peer.coef_.T, atol=1e-4)


def test_a_fixed_cost_is_kept_and_failing_to_converge_is_reported(tmp_path, write_idx, caplog):
    source = write_idx(tmp_path / "data", train=(TRAIN[0][:60, 10:14, 10:14], TRAIN[1][:60] % 2))
    task.train(configure("svm", source, **{"svm.cost": "1e6", "svm.max_steps": "1"}), tmp_path / "run")
    selection = read(tmp_path / "run", "tables.json")["selection"]
    assert (selection["chosen"], selection["converged"]) == (1e6, False)
    assert "did not converge" in caplog.text


def test_validation_is_scored_by_a_model_that_never_saw_it(trained):
    folder = trained("ridge")
    seen = [np.delete(array, sources.validation_rows(TRAIN[1]), axis=0) for array in TRAIN]
    peer = RidgeClassifier(read(folder, "tables.json")["selection"]["chosen"])
    weights = Folder.open(folder, Settings).model.load_arrays()["held_out"]["weights"]
    np.testing.assert_allclose(weights, peer.fit(seen[0].reshape(-1, 784) / 255, seen[1]).coef_.T, atol=1e-4)
    found = evaluate(folder, "validation")["validation"]
    assert found == pytest.approx(read(folder, "results.json")["validation"])
    assert found["accuracy"] == pytest.approx(max(read(folder, "tables.json")["selection"]["accuracies"]))


def test_cross_validation_rejects_a_layer_of_one_unit(trained):
    assert read(trained("mlp"), "tables.json")["layer_search"]["chosen"] == [32]


def test_no_fold_trains_on_its_held_out_rows():
    fitting, held_out = layer_search.folds(11, 3)
    assert sorted(held_out.ravel()) == [*range(9)]
    assert all(
        sorted([*some, *others]) == [*range(9)] for some, others in zip(fitting, held_out, strict=True)
    )


def test_evaluating_other_pictures_of_another_size_leaves_the_results_alone(trained, tmp_path, write_idx):
    folder = shutil.copytree(
        trained("ridge"), tmp_path / "moved", ignore=shutil.ignore_patterns("evaluations")
    )
    before = read(folder, "results.json")
    larger = 255 - np.pad(TEST[0], ((0, 0), (0, 20), (9, 0)))
    found = evaluate(folder, source=write_idx(tmp_path / "other", t10k=(larger, TEST[1])))
    assert found["test"]["accuracy"] == pytest.approx(before["test"]["accuracy"], abs=0.07)
    assert read(folder, "results.json") == before
    (page,) = folder.glob("evaluations/test-*/report.html")
    assert "Confusion matrix" in page.read_text()


def test_another_source_without_test_files_is_scored_whole(trained, tmp_path, write_idx):
    found = evaluate(trained("ridge"), source=write_idx(tmp_path, train=TEST))
    assert found == {"test": pytest.approx(read(trained("ridge"), "results.json")["test"])}


def test_pictures_that_are_not_digits_with_any_labels_and_no_test_files(tmp_path, write_idx):
    random = np.random.default_rng(0)
    textures, kinds = random.integers(100, size=(12, 6, 5)), np.arange(240) % 12
    pictures = np.uint8(textures[kinds] + random.integers(50, size=(240, 6, 5)))
    source = write_idx(tmp_path / "data", train=(pictures, np.int32(100 * kinds + 1)))
    assert list(task.train(configure("ridge", source), tmp_path / "run")) == ["validation"]
    enlarged = Image.fromarray(255 - pictures[11].repeat(9, 0).repeat(9, 1))
    rows = mnist.load(tmp_path / "run").predict([pictures[3], enlarged])
    assert [row["digit"] for row in rows] == [301, 1101]


@pytest.mark.parametrize("shape", [(5, 784), (784, 5), (784,), (900, 784), (20, 785), (5, 64)])
def test_flattened_pictures_are_not_taken_for_one_picture(trained, shape):
    reader = mnist.load(trained("ridge"))
    with pytest.raises(UserError, match=r"reshape\(-1, 28, 28\)"):
        reader.predict(np.resize(TEST[0], shape))
    assert len(reader.predict(np.resize(TEST[0], (600, 784, 1)))) == 1


def test_predict_command(trained, tmp_path, command):
    Image.fromarray(255 - TEST[0][0]).resize((90, 90)).save(tmp_path / "a.png")
    Image.new("RGB", (40, 40), "white").save(tmp_path / "b.png")
    (tmp_path / "c.png").write_text("not a picture")
    finished = command("mnist.predict", "--workdir", trained("ridge"), tmp_path)
    digit, blank, broken = map(json.loads, finished.stdout.splitlines())
    assert (digit["digit"], blank["digit"], blank["confidence"], finished.returncode) == (0, None, 0, 1)
    assert "c.png" in broken["error"]


def test_comparison_has_each_size(source, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = compare.compare(["configs/mnist_ridge.py"], str(source), [24, 5000], tmp_path / "page.html")
    results = read(trained("ridge"), "results.json")
    assert list(found) == ["validation"] and "(test)" not in (tmp_path / "page.html").read_text()
    assert found["validation"]["mnist_ridge"][600] == results["validation"]["accuracy"]
    found = compare.compare(
        ["configs/mnist_ridge.py"], str(source), [24, 5000], tmp_path / "page.html", "test"
    )
    accuracies = found["test"]["mnist_ridge"]
    assert list(accuracies) == [24, 600]
    assert accuracies[24] < accuracies[600] == results["test"]["accuracy"]
    assert "trained on 24" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("method", "key", "value"),
    [
        ("ridge", "ridge.lambdas", "-1"),
        ("ridge", "method", "svm"),
        ("ridge", "data.train_size", "601"),
        ("svm", "svm.costs", "[]"),
        ("kernel", "kernel.features", "1000000"),
        ("mlp", "mlp.hidden", "10,0"),
        ("cnn", "cnn.stages", "32,64"),
    ],
)
def test_a_bad_setting_is_named_before_anything_is_written(source, tmp_path, method, key, value):
    with pytest.raises(UserError, match=f"config.{key}"):
        task.train(configure(method, source, **{key: value}), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("method", ["cnn", "mlp", "svm"])
def test_the_report_explains_itself_on_a_phone(trained, method):
    run = trained(method)
    with open_page() as page, open_report(page, run) as report:
        expect(
            report.get_by_text(f"Accuracy: {read(run, 'results.json')['test']['accuracy']:.2%}")
        ).to_be_visible()
