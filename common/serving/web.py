"""Serving a task's page to this machine alone."""

import html
import os
import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

# Before Gradio is imported, since it reports its use even then.
os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"

import gradio as gr

from common.errors import UserError
from common.serving.predictor import Predictor
from common.system.commands import print_json
from common.system.progress import log

HOST = "127.0.0.1"
LARGEST_UPLOAD = "200mb"
KEPT_SECONDS = 300  # uploads and camera frames are deleted at about this age, and all of them at the end


class Page(NamedTuple):
    title: str
    lay_out: Callable[[Any], None]  # adds the components, given the task's predictor


def serve(page: Page, predictor: Predictor[Any], port: int | None) -> None:
    """Runs until it is stopped."""
    with tempfile.TemporaryDirectory(prefix="optotype-") as uploads:
        os.environ["GRADIO_TEMP_DIR"] = uploads
        with gr.Blocks(
            title=page.title, analytics_enabled=False, delete_cache=(KEPT_SECONDS, KEPT_SECONDS)
        ) as blocks:
            gr.Markdown(f"# {page.title}")
            page.lay_out(predictor)
        try:
            _, url, _ = blocks.launch(
                server_name=HOST,
                server_port=port,
                share=False,
                quiet=True,
                prevent_thread_lock=True,
                max_file_size=LARGEST_UPLOAD,
                footer_links=[],
                ssr_mode=False,
                theme=gr.themes.Default(font=["system-ui"], font_mono=["monospace"]),  # no fonts from the web
            )
        except OSError as error:
            raise UserError(f"Cannot listen on port {port or 7860}. Give another --port.") from error
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the uploads are deleted
        print_json({"url": url})
        log.info("Open %s in a browser. Ctrl-C stops.", url)
        signal.pause()


def upload(label: str = "Photo") -> gr.Image:
    """Gives the file as it was sent, so that it is read as `predict` would read it."""
    component: Any = gr.Image(label=label, sources=["upload", "clipboard"], height=380)
    component.preprocess = lambda sent: sent and sent.path  # Gradio would open it, and fail on a bad one
    return component


@contextmanager
def shown_errors() -> Iterator[None]:
    """Shows a user's mistake on the page. Gradio would take its text for HTML."""
    try:
        yield
    except UserError as error:
        raise gr.Error(html.escape(str(error)), print_exception=False) from error
