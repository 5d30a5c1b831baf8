import json
from pathlib import Path

import pytest
from matplotlib import pyplot

NOTEBOOK = Path(__file__).parents[2] / "docs/notebook.ipynb"


@pytest.mark.slow
def test_the_notebook_goes_from_data_to_a_rising_curve(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    names = {}
    for cell in json.loads(NOTEBOOK.read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    scores = names["curve"].lines[0].get_ydata()
    assert max(scores) > scores[0] + 1
    assert all(panel.get_title().startswith("a ") for panel in names["panels"])
    pyplot.close(names["figure"])
