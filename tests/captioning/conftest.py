import pytest

from captioning import task
from captioning.config import Settings
from captioning.data import scenes
from common import config as configs


def demo_config(**overrides):
    settings = {key.replace("__", "."): str(value) for key, value in overrides.items()}
    return configs.load("configs/demo.py", settings, Settings)


@pytest.fixture(scope="session")
def train():
    """Trains configs/demo.py with overrides, in this process, and returns the results."""
    return lambda workdir, **overrides: task.train(demo_config(**overrides), workdir)


@pytest.fixture(scope="session")
def demo_run(train, tmp_path_factory):
    """A short run that has learned the scenes. Its encoder also serves as a quick pretrained one."""
    folder = tmp_path_factory.mktemp("demo_run")
    train(folder, data__demo_scenes=2000, epochs=6)
    return folder


@pytest.fixture(scope="session")
def write_flickr8k():
    """Lays scenes out as Flickr8k is."""

    def write(folder, caption=lambda scene: scene.caption, **sizes):
        (folder / "Flicker8k_Dataset").mkdir(parents=True)
        lines, first = [], 0
        for split, size in sizes.items():
            names = [f"{index}.jpg" for index in range(first, first + size)]
            (folder / f"Flickr_8k.{split}Images.txt").write_text("\n".join(names) + "\n")
            for index, name in enumerate(names, first):
                scene = scenes.scene("new", index)
                scenes.draw(scene).save(folder / "Flicker8k_Dataset" / name, quality=95)
                lines.append(f"{name}#0\t{caption(scene).capitalize()} .\n")
            first += size
        (folder / "Flickr8k.token.txt").write_text("".join(lines))
        return folder

    return write
