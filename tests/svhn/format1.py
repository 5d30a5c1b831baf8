"""Writes SVHN format 1 for the tests."""

import h5py
import numpy as np

from svhn.data.synthetic.numbers import house_number

EDGE_CASES = ["0", "10", "100", "007", "5", "135458"]


def write_digit_struct(path, entries, dtype="f8", libver="earliest", **storage):
    """Entries are (name, number, boxes as left, top, right, bottom). The layout is MATLAB's."""
    with h5py.File(path, "w", userblock_size=512, libver=libver) as file:
        pool = file.create_group("#refs#")

        def store(data):
            return pool.create_dataset(str(len(pool)), data=data, **storage).ref

        names, groups = [], []
        for name, number, boxes in entries:
            names.append([store(np.array([[ord(letter)] for letter in name], "u2"))])
            group = pool.create_group(str(len(pool)))
            left, top, right, bottom = np.transpose(boxes)
            fields = {"left": left, "top": top, "width": right - left, "height": bottom - top}
            for field, values in (fields | {"label": [int(digit) or 10 for digit in number]}).items():
                cells = np.array(values, dtype).reshape(-1, 1, 1)
                if len(cells) == 1:
                    group.create_dataset(field, data=cells[0], **storage)
                else:
                    group.create_dataset(field, data=[[store(cell)] for cell in cells], dtype=h5py.ref_dtype)
            groups.append([group.ref])
        file.create_dataset("digitStruct/name", data=names, dtype=h5py.ref_dtype)
        file.create_dataset("digitStruct/bbox", data=groups, dtype=h5py.ref_dtype)


def write_split(folder, numbers):
    """The same number always has the same photo, so a model can learn it by heart."""
    folder.mkdir(parents=True)
    drawn = {number: house_number(np.random.default_rng([5, int(number)]), number) for number in set(numbers)}
    entries = []
    for index, number in enumerate(numbers, 1):
        drawn[number].photo.save(folder / f"{index}.png")
        entries.append((f"{index}.png", number, drawn[number].digit_boxes.round()))
    write_digit_struct(folder / "digitStruct.mat", entries)
    return entries
