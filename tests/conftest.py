import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("OPTOTYPE_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs real data: set OPTOTYPE_TEST_DATA to a folder with coco/, flickr8k/, mnist/, ...")
    return Path(folder)
