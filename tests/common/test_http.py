"""The HTTP interface, with a model that measures widths and can be held up."""

import io
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import requests
import uvicorn
from PIL import Image
from starlette.applications import Starlette

from common.data import images
from common.errors import UserError
from common.serving import http, server
from common.serving.predictor import Predictor

TOKEN = "a token of some length"


class Widths(Predictor):
    columns, batch_size = ("width",), 32

    def __init__(self):
        self.batches, self.free = [], threading.Event()
        self.free.set()

    def prepare(self, image):
        return images.load(image).full_size[0]

    def predict_prepared(self, inputs):
        self.batches.append(len(inputs))
        assert self.free.wait(60)
        return [{"width": width} for width in inputs]


@contextmanager
def running(app):
    with server.bind("127.0.0.1", 0) as listener:
        web = uvicorn.Server(uvicorn.Config(app, log_level="critical"))
        thread = threading.Thread(target=web.run, args=[[listener]])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield url
        finally:
            web.should_exit = True
            thread.join()


@pytest.fixture
def served():
    with running(Starlette(routes=http.Service(model := Widths()).routes)) as url:
        yield url, model
        model.free.set()


def picture(width):
    return images.encode(Image.new("L", (width, 3)))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_body_is_one_picture_and_a_form_has_several(served):
    url = f"{served[0]}/predict"
    assert requests.post(url, picture(5), params={"name": "é.png"}).json() == [{"file": "é.png", "width": 5}]
    files = [("file", ("a.png", picture(4))), ("file", ("b.jpg", b"text")), ("x", ("a.png", picture(6)))]
    reply = requests.post(url, files=files)
    assert reply.status_code == 422
    assert [(row["file"], row.get("width"), "error" in row) for row in reply.json()] == [
        ("a.png", 4, False),
        ("b.jpg", None, True),
        ("a.png", 6, False),
    ]


def test_requests_that_wait_share_a_batch_and_a_full_queue_is_refused(served, monkeypatch):
    url, model = served
    monkeypatch.setattr(http, "MOST_REQUESTS", 16)
    model.free.clear()
    with ThreadPoolExecutor(16) as clients:
        replies = [clients.submit(requests.post, f"{url}/predict", picture(1))]
        wait_until(lambda: model.batches)
        replies += [clients.submit(requests.post, f"{url}/predict", picture(n)) for n in range(2, 17)]
        wait_until(lambda: requests.get(f"{url}/health").json()["requests"] == 16)
        refused = requests.post(f"{url}/predict", picture(1))
        model.free.set()
        assert [reply.result().json()[0]["width"] for reply in replies] == [*range(1, 17)]
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert sum(model.batches) == 16 and len(model.batches) <= 3
    assert requests.post(f"{url}/predict", picture(3)).ok


def test_requests_past_a_limit_get_their_status_and_the_server_goes_on(served, monkeypatch):
    url = f"{served[0]}/predict"
    monkeypatch.setattr(http, "MOST_MEGABYTES", 1)
    monkeypatch.setattr(http, "MOST_PICTURES", 2)
    cases = [
        (413, {"data": bytes(10**6 + 1)}),
        (413, {"data": iter([bytes(10**5)] * 11)}),  # chunked, and so of no stated length
        (413, {"files": {"file": io.BytesIO(bytes(10**6))}}),
        (400, {"files": [("file", picture(1))] * 3}),
        (400, {"files": {"file": (None, "/etc/a path.png")}}),
        (400, {"data": b"no parts", "headers": {"Content-Type": "multipart/form-data; boundary=x"}}),
    ]
    for status, request in cases:
        reply = requests.post(url, **request)
        assert (reply.status_code, [*reply.json()]) == (status, ["error"])
    assert requests.post(url).status_code == 422

    monkeypatch.setattr(http, "SENDING_SECONDS", 0.1)
    with socket.create_connection(("127.0.0.1", int(served[0].rpartition(":")[2]))) as stalled:
        stalled.sendall(b"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n")
        assert stalled.recv(100).startswith(b"HTTP/1.1 408")
    assert requests.get(f"{served[0]}/health").json()["requests"] == 0


def test_a_failure_of_the_model_is_logged_and_the_server_goes_on(served, monkeypatch, caplog):
    url, model = served
    with monkeypatch.context() as patch:
        patch.setattr(model, "predict_prepared", lambda _: 1 / 0)
        reply = requests.post(f"{url}/predict", picture(3))
    assert (reply.status_code, [*reply.json()]) == (500, ["error"]) and "ZeroDivisionError" in caplog.text
    assert requests.post(f"{url}/predict", picture(3)).ok


def test_with_a_token_only_its_bearers_get_in():
    with running(server.Guard(Starlette(routes=http.Service(Widths()).routes), TOKEN.encode())) as url:
        refused = [{}, {"auth": (TOKEN, "")}, {"headers": {"Authorization": "Basic é"}}]
        refused += [{"headers": {"Authorization": f"Bearer {given}"}} for given in ("", TOKEN[:-1])]
        for options in refused:
            assert requests.post(f"{url}/predict", picture(2), **options).status_code == 401
        assert requests.get(url).status_code == 401
        for options in ({"auth": ("anyone", TOKEN)}, {"headers": {"Authorization": f"Bearer {TOKEN}"}}):
            assert requests.post(f"{url}/predict", picture(2), **options).ok
        assert requests.get(f"{url}/health").ok


@pytest.mark.parametrize("token", ["", "short", " " * 20])
@pytest.mark.parametrize("host", ["0.0.0.0", "::", "0"])
def test_another_address_is_refused_without_a_token_before_anything_listens(monkeypatch, host, token):
    monkeypatch.setenv(server.TOKEN_VARIABLE, token)
    monkeypatch.delattr(socket, "create_server")
    with pytest.raises(UserError, match=server.TOKEN_VARIABLE):
        server.bind(host, 0)


def test_a_port_in_use_is_passed_over_unless_it_was_asked_for():
    with server.bind("127.0.0.1", None) as first, server.bind("127.0.0.1", None) as second:
        port = first.getsockname()[1]
        assert second.getsockname()[1] != port
        for wrong in (port, 70000):
            with pytest.raises(UserError, match=f"Cannot listen on port {wrong}"):
                server.bind("127.0.0.1", wrong)
