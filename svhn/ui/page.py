"""The app's page: the report's camera application, and the same for a photo."""

import gradio as gr
import numpy as np
from PIL import Image

from common.data import images
from common.serving import web
from svhn.data import boxes
from svhn.serving.predictor import NumberPredictor

SHOWN_SIDE = 640
FRAME_SECONDS = 0.2
VERDICTS = {"no_number": "No number", "too_long": "Too many digits", "unsure": "Not sure"}


def lay_out(predictor: NumberPredictor) -> None:
    def read(source: str | np.ndarray | None) -> tuple[Image.Image | None, str]:
        if source is None:
            return None, ""
        with web.shown_errors():
            (row,), picture = predictor.predict([source]), images.load(source, at_least=SHOWN_SIDE)
        box = np.reshape(row["box"] or [], (-1, 4)) * picture.image.width / picture.full_size[0]
        verdict = VERDICTS.get(row["status"]) or f"{row['number']} ({row['confidence']:.0%} sure)"
        return boxes.drawn(picture.image, box, SHOWN_SIDE), verdict

    if predictor.takes_crops:
        gr.Markdown(
            "This model needs the number to fill the picture. One of `svhn_photo.py` finds it anywhere."
        )
    with gr.Row():
        with gr.Column():
            with gr.Tab("Camera"):
                unmirrored = gr.WebcamOptions(mirror=False)
                camera = gr.Image(label="Camera", sources="webcam", streaming=True, webcam_options=unmirrored)
            with gr.Tab("Photo"):
                photo = web.upload()
        with gr.Column():
            outputs = [
                gr.Image(label="Found", format="jpeg", height=380, interactive=False, buttons=[]),
                gr.Textbox(label="Number"),
            ]
    camera.stream(
        read, camera, outputs, stream_every=FRAME_SECONDS, show_progress="hidden", concurrency_limit=None
    )
    photo.change(read, photo, outputs, api_name="predict")


PAGE = web.Page("Read a house number", lay_out)
