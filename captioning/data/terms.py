"""What a model's card says of its training data."""

from captioning.data import flickr8k
from common.data.files import Files

DEMO = "The scenes that it was trained on are generated, and carry no terms."
FLICKR8K = "It was trained on Flickr8k (Hodosh, Young and Hockenmaier 2013), which is for research use."
COCO = (
    "It was trained on COCO (Lin et al. 2014). Its captions are under CC BY 4.0, "
    "and its photos under their owners' licences."
)
BY_NAME = {"demo": DEMO, "flickr8k": FLICKR8K, "coco": COCO}


def of_published(source: str) -> str:
    if source in BY_NAME:
        return BY_NAME[source]
    with Files.local(source) as files:
        return FLICKR8K if flickr8k.CAPTIONS in files else COCO
