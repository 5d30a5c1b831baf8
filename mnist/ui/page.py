"""The app's page."""

import base64

import gradio as gr

from common.serving import web
from mnist.serving.predictor import DigitReader

# Gradio's own sketchpad is an image editor, in which a tool must be chosen before the first stroke.
PAD = """
<canvas width="320" height="320" style="background: white; outline: 1px solid; touch-action: none"></canvas>
<button style="display: block; margin-top: .5em; padding: .4em 1em">Clear</button>
"""
PAD_SCRIPT = """
const canvas = element.querySelector("canvas"), pen = canvas.getContext("2d");
Object.assign(pen, { lineWidth: 16, lineCap: "round", lineJoin: "round" });
const send = () => trigger("submit", { picture: canvas.toDataURL().split(",")[1] });
canvas.onpointerdown = (event) => { canvas.setPointerCapture(event.pointerId); pen.beginPath(); };
canvas.onpointermove = (event) => {
  if (canvas.hasPointerCapture(event.pointerId)) { pen.lineTo(event.offsetX, event.offsetY); pen.stroke(); }
};
canvas.onpointerup = send;
element.querySelector("button").onclick = () => { pen.clearRect(0, 0, canvas.width, canvas.height); send(); };
"""


def lay_out(reader: DigitReader) -> None:
    def read(source: str | bytes | None) -> str:
        if source is None:
            return ""
        with web.shown_errors():
            (row,) = reader.predict([source])
        return "" if row["digit"] is None else f"{row['digit']} ({row['confidence']:.0%} sure)"

    def read_drawing(event: gr.EventData) -> str:
        return read(base64.b64decode(event.picture))

    with gr.Row():
        with gr.Column():
            with gr.Tab("Draw"):
                pad = gr.HTML(PAD, js_on_load=PAD_SCRIPT)
            with gr.Tab("Photo"):
                photo = web.upload()
        text = gr.Textbox(label="Digit")
    pad.submit(read_drawing, None, text, show_progress="hidden", trigger_mode="multiple")
    photo.change(read, photo, text, api_name="predict")


PAGE = web.Page("Draw a digit", lay_out)
