"""A task's page, and its place in the server."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

# Before Gradio is imported, since it reports its use even then.
os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"

import gradio as gr
from fastapi import FastAPI

from common.serving.predictor import Predictor

LARGEST_UPLOAD = "200mb"
KEPT_SECONDS = 300  # uploads and camera frames are deleted at about this age, and all of them at the end


class Page(NamedTuple):
    title: str
    lay_out: Callable[[Any], None]  # adds the components, given the task's predictor


def mount(app: FastAPI, page: Page, predictor: Predictor[Any], uploads: str) -> None:
    """Puts the page at the root. Its uploads go to the folder `uploads`."""
    os.environ["GRADIO_TEMP_DIR"] = uploads
    with gr.Blocks(
        title=page.title, analytics_enabled=False, delete_cache=(KEPT_SECONDS, KEPT_SECONDS)
    ) as blocks:
        gr.Markdown(f"# {page.title}")
        page.lay_out(predictor)
    gr.mount_gradio_app(
        app,
        blocks,
        "",
        max_file_size=LARGEST_UPLOAD,
        footer_links=[],
        run_history=False,
        enable_monitoring=False,
        show_error=False,
        ssr_mode=False,
        theme=gr.themes.Default(font=["system-ui"], font_mono=["monospace"]),  # no fonts from the web
    )
