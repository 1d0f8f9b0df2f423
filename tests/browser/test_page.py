"""`examples/web`, as a visitor uses it, with WebGPU and without."""

import gzip
import os
import re
from pathlib import Path

import onnx.parser
import pytest
from playwright.sync_api import expect

expect.set_options(timeout=60_000)

PIXEL = "[...picture.getContext('2d').getImageData(5, 5, 1, 1).data]"
RED = """@group(0) @binding(0) var<storage, read_write> pixels: array<u32>;
@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    pixels[id.y * u32(sqrt(f32(arrayLength(&pixels)))) + id.x] = 0xff0000ffu;
}"""
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(params=["webgpu", "none"])
def page(request, launch, site):
    with launch(request.param == "webgpu").new_page(viewport={"width": 360, "height": 700}) as page:
        page.has_webgpu = request.param == "webgpu"
        problems = []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda own: own.url.startswith(site) or problems.append(own.url))
        page.goto(site + "?device=webgpu")
        expect(page.locator("#rate")).to_contain_text("ms a frame")
        yield page
        assert not problems and page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def wait_for_pixel(page, holds):
    for _ in range(600):
        if holds(page.evaluate(PIXEL)):
            return
        page.wait_for_timeout(100)
    pytest.fail(f"the pixel stays {page.evaluate(PIXEL)}")


def assert_animates(page):
    before = page.evaluate(PIXEL)
    wait_for_pixel(page, lambda pixel: pixel != before)


def test_the_module_is_small():
    module = Path(os.environ["SITE"], "module_bg.wasm").read_bytes()
    assert len(gzip.compress(module)) < 2_500_000


def test_it_names_the_device_and_why(page):
    expect(page.locator("#device")).to_contain_text("webgpu" if page.has_webgpu else "wasm SIMD")
    expect(page.locator("#reason")).to_contain_text("asked for" if page.has_webgpu else "fallback")
    page.select_option("#selector", "auto")
    page.get_by_role("button", name="Use it").press("Enter")
    expect(page.locator("#device")).to_contain_text("native CPU")
    reason = "software driver" if page.has_webgpu else "offers no WebGPU"
    expect(page.locator("#reason")).to_contain_text(reason)


def test_the_last_good_kernel_keeps_running(page):
    good = page.input_value("#source")
    page.fill("#source", good.replace("let t = frame.time;", f"let t = tine; // {MARKUP}"))
    expect(page.locator("#message")).to_contain_text(re.compile(f"kernel:8:.*{MARKUP[:12]}", re.S))
    expect(page.locator("#gutter .error")).to_have_text("8")
    page.locator("#go-to-line").press("Enter")
    assert "tine" in page.evaluate("source.value.slice(source.selectionStart, source.selectionEnd)")
    assert_animates(page)

    page.fill("#source", good.replace("let t =", "while frame.side > 0u {} let t ="))
    expect(page.locator("#message")).to_contain_text("a loop that does not end")
    assert_animates(page)

    page.fill("#source", RED)
    wait_for_pixel(page, lambda pixel: pixel == [255, 0, 0, 255])
    expect(page.locator("#message")).to_be_empty()


def test_the_examples_and_the_checker(page):
    for example, word in [("julia", "0.7885"), ("life", "ALIVE"), ("race", "barrier")]:
        page.select_option("#example", example)
        expect(page.locator("#source")).to_have_value(re.compile(word))
        page.locator("#check").press("Enter")
        finding = "data race on `tile`" if example == "race" else "found nothing"
        expect(page.locator("#message")).to_contain_text(finding)
    expect(page.locator("#gutter .error")).to_have_text("11")


def test_the_benchmark(page):
    page.locator("#benchmark").press("Enter")
    expect(page.locator("#benchmark-progress")).to_be_visible()
    page.locator("#pause").press("Enter")
    expect(page.locator("#pause")).to_have_text("Play")
    expect(page.locator("#benchmark-message")).to_contain_text("Done.")
    rows = [row.split("\t") for row in page.locator("#timing-rows tr").all_inner_texts()]
    assert all(float(speed) >= 0 and 0 < float(error) < 1e-5 for _, _, speed, error in rows)
    devices = {device for device, *_ in rows}
    assert len(devices) == 1 + page.has_webgpu
    assert ("offers no WebGPU" in page.inner_text("#benchmark-message")) != page.has_webgpu


def test_a_model(page):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        embed (int64[batch, tokens] ids) => (float[batch, tokens, 2] vectors)
        <float[2, 2] table = {1, 2, 3, 4}> {
            rows = Gather(table, ids)
            vectors = Softmax(rows)
        }
    """)
    model.graph.input[0].name = model.graph.node[0].input[1] = MARKUP

    def choose(contents):
        file = {"name": f"{MARKUP}.onnx", "mimeType": "application/x-onnx", "buffer": contents}
        page.set_input_files("#model-file", file)

    choose(b"<html>")
    expect(page.locator("#model-message.error")).to_contain_text("web page")
    choose(model.SerializeToString())
    expect(page.locator("#inputs")).to_have_text(f"{MARKUP}: i64 [batch, tokens]")
    page.get_by_label("tokens").fill("5")
    page.get_by_label("tokens").press("Enter")
    expect(page.locator("#model-message")).to_contain_text("vectors: f32 [1, 5, 2]")
