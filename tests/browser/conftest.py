"""These tests drive Chromium. `.ci/run browser` builds SITE, which is the page, and TABLE."""

import functools
import os
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

# The adapter has only WebGPU's default limits and no features, and can be made to fail.
LOAD_TABLE = """async () => {
    // A future that panics never settles.
    window.panic = new Promise((_, reject) => (window.reportPanic = (text) => reject(Error(text))));
    window.nextTask = () => new Promise((resolve) => setTimeout(resolve));

    const request = GPUAdapter.prototype.requestDevice;
    let device;
    GPUAdapter.prototype.requestDevice = async function () {
        return (device = await request.call(this));
    };
    const once = (name, replacement) => {
        device[name] = (...values) => (delete device[name], replacement(...values));
    };
    window.causeFault = (kind) => ({
        loss: () => device.destroy(),
        shader: () => once("createShaderModule", () => device.createShaderModule({ code: "bad" })),
        memory: () => once("popErrorScope", () =>
            device.popErrorScope().then(() => new GPUOutOfMemoryError("full"))),
    })[kind]();

    window.table = await import("./module.js");
    await table.default();
}"""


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


@pytest.fixture
def table_page(launch, table):
    with launch(True).new_page() as page:
        page.restart = lambda: (page.goto(table), page.evaluate(LOAD_TABLE))
        page.restart()
        yield page
