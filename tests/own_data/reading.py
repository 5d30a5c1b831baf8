from captioning.config import Settings
from captioning.data import sources

HEADER = ["image", "caption"]


def prepare(source, **options):
    return sources.prepare(str(source), Settings().data, **options)


def contents(data):
    return {name: [(r["content"], r["captions"]) for r in split] for name, split in data.splits.items()}


def by_photo(rows):
    names = dict.fromkeys(name for name, _ in rows)
    return {name.removeprefix("photos/"): [c for other, c in rows if other == name] for name in names}


def coco(rows):
    photos = by_photo(rows)
    return {
        "images": [{"id": n, "file_name": name} for n, name in enumerate(photos)],
        "annotations": [
            {"image_id": n, "caption": c} for n, texts in enumerate(photos.values()) for c in texts
        ],
    }
