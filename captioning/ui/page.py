"""The app's page."""

from pathlib import Path

from captioning.serving import heat_maps
from captioning.serving.predictor import Captioner
from common.serving import cards, uploads, web
from common.serving.cards import Card
from common.serving.predictor import Row


def lay_out(captioner: Captioner) -> None:
    def read(content: bytes) -> tuple[Row, Card]:
        picture = captioner.prepare(content)
        ((caption, words, attention),) = captioner.explain([picture])
        remarks, tiles = [f"{cards.percent(caption.confidence)} sure of its typical word"], []
        if caption.cut_off:
            remarks.append("cut off before its end")
        if captioner.has_heat_maps:
            tiles = list(zip(words, heat_maps.tiles(picture.view, attention), strict=True))
            remarks.append("each map is bright where the model looked for its word")
        return caption.row(), Card(caption.text, remarks, tiles=tiles)

    uploads.lay_out(captioner, read, Path(__file__).with_name("examples"))


PAGE = web.Page("Caption a photo", lay_out)
