"""An app, open in headless Chromium."""

import json
import shutil
from contextlib import contextmanager
from urllib.parse import urlparse

import pytest

# Without these, Chromium calls its maker's servers.
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@contextmanager
def open_app(command, task, workdir, camera=None):
    """`camera` is a Motion JPEG file for the fake webcam. Fails if the page contacts another host."""
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not chromium:
        pytest.skip("needs Chromium")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    flags = [*QUIET, "--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    flags += [f"--use-file-for-fake-video-capture={camera}"] if camera else []
    with (
        command(f"{task}.app", f"--workdir={workdir}", wait=False) as server,
        sync_playwright() as playwright,
    ):
        try:
            printed = "".join(server.stdout.readline() for _ in range(3))
            assert printed, server.stderr.read()
            url, outside = json.loads(printed)["url"], []
            assert urlparse(url).hostname == "127.0.0.1"
            browser = playwright.chromium.launch(executable_path=chromium, args=flags)
            page = browser.new_page(viewport={"width": 1100, "height": 640})
            page.route(
                lambda address: urlparse(address).hostname not in ("127.0.0.1", None),
                lambda route: (outside.append(route.request.url), route.abort()),
            )
            page.goto(url)
            yield page
            assert not outside
        finally:
            server.terminate()
