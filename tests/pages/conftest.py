"""Headless Chromium, which opens each page from its file."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update"


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium") and not os.environ.get("CI"):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=QUIET.split()
        )


@pytest.fixture
def visit(browser):
    """Opens a page, and fails the test if it asks for anything or reports any error."""
    contexts, complaints = [], []

    def visit(path, width=1300, view="", **device):
        size = {"width": width, "height": 800}
        contexts.append(browser.new_context(offline=True, viewport=size, **device))
        contexts[-1].set_default_timeout(120_000)  # a busy machine is no failure
        page, url = contexts[-1].new_page(), Path(path).resolve().as_uri()
        page.on(
            "request",
            lambda r: r.url.startswith((url, "blob:", "data:")) or complaints.append(r.url),
        )
        page.on(
            "console", lambda message: message.type == "error" and complaints.append(message.text)
        )
        page.on("pageerror", lambda error: complaints.append(error))
        page.goto(url + view)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not complaints
