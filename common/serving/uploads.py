"""The part that every page has: photos go in, and a card for each comes out."""

import base64
import io
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import gradio as gr

from common.data import images
from common.errors import UserError
from common.serving import cards, rows
from common.serving.predictor import FIRST_FRAME_ONLY, Predictor, Row

EXAMPLE = '<button><img alt="{}" src="data:image/jpeg;base64,{}"></button>'
EXAMPLES_STYLE = """
button { margin: .3rem .3rem 0 0; vertical-align: top }
img { height: 3.5rem; border-radius: 4px }
"""
# A drop, a paste and an example all reach the server as if they had been chosen with the button.
OTHER_WAYS_IN = """
const choose = (files) => {
  const input = document.querySelector("input[type=file][multiple]"), chosen = new DataTransfer();
  for (const file of files) chosen.items.add(file);
  input.files = chosen.files;
  input.dispatchEvent(new Event("change", { bubbles: true }));
};
const take = (event, { files }) => {
  if (files.length && element.offsetParent) { event.preventDefault(); choose(files); }
};
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => take(event, event.dataTransfer));
document.addEventListener("paste", (event) => take(event, event.clipboardData));
element.onclick = async ({ target }) => {
  const example = target.closest("button")?.firstChild;
  if (example) choose([new File([await (await fetch(example.src)).blob()], example.alt)]);
};
"""


def lay_out(
    predictor: Predictor[Any], read: Callable[[bytes], tuple[Row, cards.Card]], examples: Path
) -> None:
    """Neither Gradio nor the browser opens a file or judges its name. It is read as `predict` reads it."""

    def outcome(name: str, content: bytes) -> tuple[Row, cards.Card]:
        try:
            picture = images.load(content, cards.SHOWN_SIDE, name)
            row, card = read(content)
        except UserError as error:
            return {"file": name, "error": str(error)}, cards.Card(str(error))
        if images.has_more_frames(content):
            row, card = (
                row | {"note": FIRST_FRAME_ONLY},
                replace(card, remarks=[FIRST_FRAME_ONLY, *card.remarks]),
            )
        picture.image.thumbnail((cards.SHOWN_SIDE, cards.SHOWN_SIDE))  # many may be held at once
        return {"file": name} | row, replace(card, name=name, picture=picture)

    def answer(files: list[Any], progress: gr.Progress = gr.Progress()) -> str:  # noqa: B008 (Gradio's way)
        found = [
            outcome(file.orig_name, Path(file.path).read_bytes())
            for file in progress.tqdm(files, unit="photos")
        ]
        table = io.StringIO()
        rows.write_csv([row for row, _ in found], predictor, table)
        return cards.render([card for _, card in found], table.getvalue())

    button: Any = gr.UploadButton("Choose photos", file_count="multiple", variant="primary")
    button.preprocess = list  # keeps the names that the files were sent with
    thumbnails = "".join(
        EXAMPLE.format(path.name, base64.b64encode(path.read_bytes()).decode())
        for path in sorted(examples.glob("*.jpg"))
    )
    gr.HTML(
        f"<div>Or drop, paste, or try an example:</div>{thumbnails}",
        css_template=EXAMPLES_STYLE,
        js_on_load=OTHER_WAYS_IN,
        apply_default_css=False,
    )
    button.upload(answer, button, output(), trigger_mode="always_last", concurrency_limit=None)


def output() -> gr.HTML:
    """A place for cards. Each input has its own, beside it."""
    return gr.HTML(apply_default_css=False, min_height=60)
