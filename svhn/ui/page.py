"""The app's page: the report's camera application, and the same for photos."""

import base64
from dataclasses import replace
from pathlib import Path
from typing import Any

import gradio as gr

from common.data import images
from common.serving import cards, uploads, web
from common.serving.predictor import Row
from svhn.serving.predictor import NumberPredictor

FRAME_SECONDS = 0.2
VERDICTS = {"no_number": "No number found", "too_long": "Too many digits", "unsure": "Not sure"}


def lay_out(predictor: NumberPredictor) -> None:
    def read(content: bytes) -> tuple[Row, cards.Card]:
        (row,) = predictor.predict([content])
        readings = [cards.with_confidence(each["number"], each["confidence"]) for each in row["numbers"]]
        marks = [(each["number"], each["box"]) for each in row["numbers"] if each["box"]]
        if row["status"] != "read":
            readings.insert(0, VERDICTS[row["status"]])
            marks += [("?", row["box"])] if row["box"] else []
        return row, cards.Card(", ".join(readings), marks=marks)

    def read_frame(frame: bytes) -> str:
        return cards.render([replace(read(frame)[1], picture=images.load(frame))]) if frame else ""

    if predictor.takes_crops:
        gr.Markdown(
            "This model needs the number to fill the picture. One of `svhn_photo.py` finds it anywhere."
        )
    with gr.Tab("Camera"), gr.Row():
        unmirrored = gr.WebcamOptions(mirror=False)
        camera: Any = gr.Image(label="Camera", sources="webcam", streaming=True, webcam_options=unmirrored)
        camera.preprocess = _sent_bytes
        with gr.Column():
            shown = uploads.output()
    camera.stream(
        read_frame, camera, shown, stream_every=FRAME_SECONDS, show_progress="hidden", concurrency_limit=None
    )
    with gr.Tab("Photo"):
        uploads.lay_out(predictor, read, Path(__file__).with_name("examples"))


def _sent_bytes(frame: Any) -> bytes:
    """From its `data:` address. Gradio's own reading would open any path that a request names."""
    return base64.b64decode(frame.url.partition(";base64,")[2]) if frame and frame.url else b""


PAGE = web.Page("Read a house number", lay_out)
