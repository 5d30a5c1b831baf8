"""What the app's page takes from a request, with a model that finds nothing."""

import base64
from types import SimpleNamespace

import requests
from fastapi import FastAPI
from PIL import Image

from common.serving import web
from svhn.ui.page import PAGE
from tests.common.test_http import running


def test_the_page_shows_what_it_is_sent_and_no_file_of_the_server(tmp_path, monkeypatch):
    Image.new("RGB", (8, 8), "red").save(private := tmp_path / "private.png")
    nothing = {"numbers": [], "status": "no_number", "box": None}
    model = SimpleNamespace(takes_crops=False, columns=(), later_columns=(), predict=lambda _: [nothing])
    monkeypatch.setenv("GRADIO_TEMP_DIR", "")  # so that it is put back
    web.mount(app := FastAPI(), PAGE, model, str(tmp_path / "uploads"))
    with running(app) as url:

        def shows(event, value):
            return "<img" in requests.post(f"{url}/gradio_api/run/{event}", json={"data": [value]}).text

        assert shows(
            "read_frame", {"url": f"data:image/png;base64,{base64.b64encode(private.read_bytes()).decode()}"}
        )
        (uploaded,) = requests.post(f"{url}/gradio_api/upload", files={"files": private.read_bytes()}).json()
        marked = {"meta": {"_type": "gradio.FileData"}}
        assert shows("answer", [{"path": uploaded} | marked])
        for file in ({"path": str(private)}, {"path": str(private)} | marked):
            assert not shows("read_frame", file) and not shows("answer", [file])
        assert requests.get(f"{url}/gradio_api/file={private}").status_code == 403
