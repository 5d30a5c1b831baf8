import csv

import pytest

from captioning.data import scenes


@pytest.fixture(scope="session")
def write_table():
    def write(path, rows, **options):
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, **options).writerows(rows)
        return path

    return write


@pytest.fixture
def album(tmp_path):
    """Twenty photos under photos/, and rows of image and caption: one to three for each photo."""
    (tmp_path / "photos").mkdir()
    rows = []
    for index in range(20):
        scene = scenes.scene("new", index)
        scenes.draw(scene).save(tmp_path / f"photos/{index:03}.jpg", quality=90)
        captions = [scene.caption, f'un café, "{scene.things[0].colour}"', "it’s a naïve shape"]
        rows += [[f"photos/{index:03}.jpg", caption] for caption in captions[: 1 + index % 3]]
    return rows
