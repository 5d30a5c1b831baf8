"""Apps and reports, open in a headless browser: Chromium, or Firefox if OPTOTYPE_TEST_BROWSER says so."""

import json
import os
import re
import shutil
from contextlib import contextmanager
from urllib.parse import urlparse

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from common.data import images

FIREFOX = os.environ.get("OPTOTYPE_TEST_BROWSER") == "firefox"
PROGRAMS = ("firefox",) if FIREFOX else ("chromium", "chromium-browser", "google-chrome")
PHONE = {"width": 390, "height": 664}  # what an iPhone's own bars leave of its screen
# Without these, Chromium calls its maker's servers.
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]

needs_chromium = pytest.mark.skipif(FIREFOX, reason="only Chromium can be given fingers and a camera's film")


@contextmanager
def open_page(camera=None):
    """`camera` is a Motion JPEG file for the fake webcam. Fails if the page contacts another host."""
    program = next(filter(None, map(shutil.which, PROGRAMS)), None)
    if not program:
        pytest.skip(f"needs {PROGRAMS[0]}")
    expect.set_options(timeout=60_000)
    flags = [*QUIET, "--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    flags += [f"--use-file-for-fake-video-capture={camera}"] if camera else []
    with sync_playwright() as playwright:
        if FIREFOX:
            browser = playwright.firefox.launch(executable_path=program, channel="moz-firefox")
        else:
            browser = playwright.chromium.launch(executable_path=program, args=flags)
        page, outside = browser.new_context(viewport=PHONE).new_page(), []
        page.route(
            lambda address: urlparse(address).hostname not in ("127.0.0.1", None),
            lambda route: (outside.append(route.request.url), route.abort()),
        )
        yield page
        browser.close()
        assert not outside


@contextmanager
def open_app(command, task, workdir=None, camera=None, **environment):
    flags = [f"--workdir={workdir}"] if workdir else []
    with open_page(camera) as page, command(f"{task}.app", *flags, wait=False, **environment) as server:
        try:
            printed = "".join(server.stdout.readline() for _ in range(3))
            assert printed, server.stderr.read()
            url = json.loads(printed)["url"]
            assert urlparse(url).hostname == "127.0.0.1"
            page.goto(url)
            yield page
        finally:
            server.terminate()


def fits_across(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@contextmanager
def open_report(page, run):
    """In a second tab, having checked what every report owes to a reader with a phone."""
    with page.context.new_page() as report:
        report.goto((run / "report.html").as_uri())
        expect(report.get_by_text("a 95% interval")).to_be_in_viewport()
        assert fits_across(report) and str(run.parent) not in report.inner_text("body")
        sizes = report.locator("svg text").evaluate_all(
            "all => all.map(text => text.ownerSVGElement.getScreenCTM().a * text.getBBox().height)"
        )
        assert sizes and min(sizes) >= 11
        metrics = report.locator("section").first.locator("td:first-child").all_inner_texts()
        assert metrics and not [text for text in metrics if not re.search(r"\n\S+: \w.{15}", text)]
        assert all(map(str.strip, report.locator("th").all_inner_texts()))
        yield report


def upload(page, *files):
    """Returns the cards, once they are those of these files."""
    page.locator("input[type=file][multiple]").set_input_files(files)
    cards = page.locator("article:visible")
    expect(cards).to_contain_text([file.name for file in files])
    return cards


def screenshot(locator):
    return images.load(locator.screenshot()).image


def shows(locator, picture):
    """Whether it displays all of the picture, upright and in its proportions."""
    shown = screenshot(locator)
    # A screenshot's rim may belong to the page.
    inner = [np.asarray(each.convert("L").resize((32, 32)))[2:-2, 2:-2].ravel() for each in (shown, picture)]
    proportions = shown.width / shown.height * picture.height / picture.width
    return abs(proportions - 1) < 0.05 and np.corrcoef(*inner)[0, 1] > 0.9
