import json
import time

import pytest
import safetensors.numpy


@pytest.fixture(scope="session")
def read():
    """A run's rows of history, results, and best weights."""

    def files(folder):
        rows = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
        results = json.loads((folder / "results.json").read_text())
        return rows, results, safetensors.numpy.load_file(folder / "model/model.safetensors")

    return files


@pytest.fixture(scope="session")
def wait_for():
    def wait(condition, process):
        deadline = time.monotonic() + 300
        while not condition():
            assert process.poll() is None, process.communicate()[1]
            assert time.monotonic() < deadline
            time.sleep(0.002)

    return wait
