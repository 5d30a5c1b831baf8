"""The app's page."""

import gradio as gr
from PIL import Image

from captioning.serving import heat_maps
from captioning.serving.predictor import Captioner
from common.serving import web


def lay_out(captioner: Captioner) -> None:
    def caption(path: str | None) -> tuple[str, list[tuple[Image.Image, str]]]:
        if path is None:
            return "", []
        with web.shown_errors():
            picture = captioner.prepare(path)
        ((written, words, attention),) = captioner.explain([picture])
        tiles = heat_maps.tiles(picture.view, attention) if captioner.has_heat_maps else []
        return written.text, list(zip(tiles, words, strict=False))

    with gr.Row():
        photo = web.upload()
        with gr.Column(scale=2):
            text = gr.Textbox(label="Caption")
            gr.Markdown("Where the decoder looked for each word:", visible=captioner.has_heat_maps)
            maps = gr.Gallery(
                show_label=False, columns=5, height="auto", buttons=[], visible=captioner.has_heat_maps
            )
    photo.change(caption, photo, [text, maps], api_name="predict")


PAGE = web.Page("Caption a photo", lay_out)
