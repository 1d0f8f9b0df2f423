"""These tests drive Chromium. `.ci/run browser` builds SITE, which is the page, and TABLE."""

import functools
import os
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


class Handler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


def served(variable):
    handler = functools.partial(Handler, directory=os.environ[variable])
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="session")
def site():
    yield from served("SITE")


@pytest.fixture(scope="session")
def table():
    yield from served("TABLE")


@pytest.fixture(scope="session")
def launch():
    """Gives a browser with WebGPU, on SwiftShader, or one with no adapter."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("VK_")}
    with sync_playwright() as playwright:

        @functools.cache
        def launch(has_webgpu):
            flags = [*QUIET, "--enable-unsafe-webgpu" if has_webgpu else "--disable-gpu"]
            path = shutil.which("chromium")
            return playwright.chromium.launch(executable_path=path, args=flags, env=variables)

        yield launch
