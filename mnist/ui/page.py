"""The app's page."""

import base64
from pathlib import Path

import gradio as gr

from common.serving import cards, uploads, web
from common.serving.predictor import Row
from mnist.serving.predictor import DigitReader

# Gradio's own sketchpad is an image editor, in which a tool must be chosen before the first stroke.
PAD = '<canvas width="320" height="320"></canvas><button>Clear</button>'
PAD_STYLE = """
canvas { display: block; width: min(320px, 100%); background: white; outline: 1px solid; touch-action: none }
button { margin-top: .5em; padding: .4em 1em; border: 1px solid grey; border-radius: 4px }
"""
PAD_SCRIPT = """
const canvas = element.querySelector("canvas"), pen = canvas.getContext("2d");
Object.assign(pen, { lineWidth: 16, lineCap: "round" });
let finger = null, last;  // one pointer draws at a time
const place = (event) => {
  const { left, top, width } = canvas.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top].map((offset) => offset * canvas.width / width);
};
const drawTo = (point) => {
  pen.beginPath(); pen.moveTo(...last); pen.lineTo(...point); pen.stroke();
  pen.beginPath(); pen.arc(...point, pen.lineWidth / 2, 0, 2 * Math.PI); pen.fill();  // a tap's dot
  last = point;
};
canvas.onpointerdown = (event) => {
  if (finger !== null || event.button) return;
  canvas.setPointerCapture(finger = event.pointerId);
  drawTo(last = place(event));
};
canvas.onpointermove = (event) => {
  // A fast stroke comes as several moves in one event.
  if (event.pointerId === finger) [...event.getCoalescedEvents?.() ?? [], event].map(place).forEach(drawTo);
};
canvas.onpointerup = canvas.onpointercancel = (event) => {
  if (event.pointerId !== finger) return;
  finger = null;
  trigger("submit", { picture: canvas.toDataURL().split(",")[1] });
};
element.querySelector("button").onclick = () => {
  pen.clearRect(0, 0, canvas.width, canvas.height);
  trigger("submit", { picture: "" });
};
"""


def lay_out(reader: DigitReader) -> None:
    def read(content: bytes) -> tuple[Row, cards.Card]:
        (row,) = reader.predict([content])
        found = row["digit"] is not None
        return row, cards.Card(
            cards.with_confidence(row["digit"], row["confidence"]) if found else "No digit found"
        )

    def read_drawing(event: gr.EventData) -> str:
        return cards.render([read(base64.b64decode(event.picture))[1]]) if event.picture else ""

    with gr.Tab("Draw"):
        pad = gr.HTML(PAD, css_template=PAD_STYLE, js_on_load=PAD_SCRIPT, apply_default_css=False)
        pad.submit(read_drawing, None, uploads.output(), show_progress="hidden", trigger_mode="multiple")
    with gr.Tab("Photo"):
        uploads.lay_out(reader, read, Path(__file__).with_name("examples"))


PAGE = web.Page("Draw a digit", lay_out)
