"""Writes the cases' runs, with their predictions, in the working directory. Imports the released code."""

import importlib
import json
import shutil
from pathlib import Path

import numpy as np
from cases import CASES, OWN_DATA
from PIL import Image, ImageEnhance, ImageOps
from svhn.synthetic.numbers import house_number

from captioning.data import scenes
from common import config as configs
from common import runtime
from mnist.data import demo
from svhn.config import default_config

HOME = Path.cwd()


def save(image, name):
    (HOME / name).parent.mkdir(parents=True, exist_ok=True)
    image.save(HOME / name)


def with_copies(image):
    return [
        image,
        ImageEnhance.Brightness(image).enhance(1.05),
        ImageOps.mirror(image),
        ImageOps.crop(image, 2),
    ]


def draw_pictures():
    random, table = np.random.default_rng(0), ["file_name,text"]
    for index in range(30):
        scene = scenes.scene("new", index)
        photo = scenes.draw(scene)
        digit = Image.fromarray(230 - demo.draw(index % 5, random, size=64) // 2)
        if index < 6:
            save(photo, f"pictures/captioning/{index}.png")
            # Framed already, since the releases find a digit in different ways.
            save(Image.fromarray(255 - demo.digits(6, seed=0)[0][index]), f"pictures/mnist/{index}.png")
            save(house_number(random)[0], f"pictures/svhn/{index}.png")
        for edit, copies in enumerate(zip(with_copies(photo), with_copies(digit), strict=True)):
            save(copies[0], f"album/{index}-{edit}.png")
            save(copies[1], f"drawings/{index % 5}/{index}-{edit}.png")
            table.append(f"{index}-{edit}.png,{scene.caption}")
    (HOME / "album/metadata.csv").write_text("\n".join(table))


def draw_numbers():
    random, table = np.random.default_rng(0), ["file_name,number,left,top,right,bottom,split"]
    for index, split in enumerate(["train"] * 32 + ["validation", "test"] * 8):
        photo, number, boxes = house_number(random, str(random.choice([1, 7, 15, 157])))
        save(photo, f"numbers/{index}.png")
        table.append(
            ",".join(map(str, [f"{index}.png", number, *boxes[:, :2].min(0), *boxes[:, 2:].max(0), split]))
        )
    (HOME / "numbers/metadata.csv").write_text("\n".join(table))


def predict(name, task):
    pictures = sorted(HOME.glob(f"pictures/{task}/*"))
    rows = importlib.import_module(task).load(f"finished/{name}").predict(pictures)
    (HOME / f"finished/{name}.json").write_text(json.dumps(rows))
    return rows


def write_eager_photo_model():
    """So short a run finds nothing in a photo. With a raised bias it does, and reads what it finds."""
    from common.run import open_run

    run = open_run(shutil.copytree("finished/photo", "finished/eager_photo"), default_config())
    variables = run.load_arrays()
    variables["params"]["detector"]["Conv_0"]["bias"][0] += 4
    run.save_arrays(variables, **run.notes())
    assert any(row["box"] for row in predict("eager_photo", "svhn"))


def write(name, case):
    from common.checkpoints import Checkpoints

    save_checkpoint = Checkpoints.save

    def save_and_copy(self, step, state):
        """The copy is what a kill at this moment would leave."""
        save_checkpoint(self, step, state)
        if step in case.stops:
            shutil.copytree("runs", f"interrupted/{name}/{step}")

    Checkpoints.save = save_and_copy
    defaults = importlib.import_module(f"{case.task}.config").default_config()
    config = configs.load(case.file, case.overrides(HOME), defaults)
    importlib.import_module(f"{case.task}.task").train(config)
    Checkpoints.save = save_checkpoint
    (folder,) = Path("runs").iterdir()
    folder.rename(HOME / "finished" / name)
    predict(name, case.task)


if __name__ == "__main__":
    runtime.start()
    draw_pictures()
    draw_numbers()
    (HOME / "finished").mkdir()
    for name, case in (CASES | OWN_DATA).items():
        write(name, case)
    write_eager_photo_model()
