"""The app's page: the report's camera application, and the same for photos."""

from dataclasses import replace
from pathlib import Path

import gradio as gr
import numpy as np

from common.data import images
from common.serving import cards, uploads, web
from common.serving.predictor import Row
from svhn.serving.predictor import NumberPredictor

FRAME_SECONDS = 0.2
VERDICTS = {"no_number": "No number found", "too_long": "Too many digits", "unsure": "Not sure"}


def lay_out(predictor: NumberPredictor) -> None:
    def read(source: images.Source) -> tuple[Row, cards.Card]:
        (row,) = predictor.predict([source])
        readings = [cards.with_confidence(each["number"], each["confidence"]) for each in row["numbers"]]
        marks = [(each["number"], each["box"]) for each in row["numbers"] if each["box"]]
        if row["status"] != "read":
            readings.insert(0, VERDICTS[row["status"]])
            marks += [("?", row["box"])] if row["box"] else []
        return row, cards.Card(", ".join(readings), marks=marks)

    def read_frame(frame: np.ndarray | None) -> str:
        return "" if frame is None else cards.render([replace(read(frame)[1], picture=images.load(frame))])

    if predictor.takes_crops:
        gr.Markdown(
            "This model needs the number to fill the picture. One of `svhn_photo.py` finds it anywhere."
        )
    with gr.Tab("Camera"), gr.Row():
        unmirrored = gr.WebcamOptions(mirror=False)
        camera = gr.Image(label="Camera", sources="webcam", streaming=True, webcam_options=unmirrored)
        with gr.Column():
            shown = uploads.output()
    camera.stream(
        read_frame, camera, shown, stream_every=FRAME_SECONDS, show_progress="hidden", concurrency_limit=None
    )
    with gr.Tab("Photo"):
        uploads.lay_out(predictor, read, Path(__file__).with_name("examples"))


PAGE = web.Page("Read a house number", lay_out)
