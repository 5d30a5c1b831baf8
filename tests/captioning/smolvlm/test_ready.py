import json

import pytest
from matplotlib.cbook import get_sample_data

from captioning.config import READY_FOLDER, Settings
from captioning.task import TASK
from common import config as configs
from common.errors import UserError


def test_it_is_small_and_its_config_is_in_the_repository():
    assert sum(file.stat().st_size for file in READY_FOLDER.iterdir()) < 6e6
    recipe = configs.load("configs/smolvlm.py", {"data.max_words": "24"}, Settings)
    assert TASK.open(None).settings.decisive() == recipe.decisive()


@pytest.mark.slow
def test_it_captions_a_full_size_photo_with_no_workdir(command_here):
    try:
        TASK.load()
    except UserError as error:
        if "model hub" not in str(error):
            raise
        pytest.skip(f"needs the model hub: {error}")
    done = command_here("captioning.predict", get_sample_data("grace_hopper.jpg", asfileobj=False))
    row = json.loads(done.stdout)
    assert row["caption"].startswith("A") and row["caption"].endswith(".") and "woman" in row["caption"]
    assert 0.2 < row["confidence"] < 1 and not row["cut_off"]
