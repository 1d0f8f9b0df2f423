"""MiniLM on wasm's CPU beside onnxruntime-web, each on one thread of one Chromium page.

browser.py SITE ONNXRUNTIME_WEB_DIST
"""

import functools
import shutil
import sys
import tempfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from huggingface_hub import hf_hub_download
from playwright.sync_api import sync_playwright

COMPARE = """async () => {
    const file = new Uint8Array(await (await fetch("/model.onnx")).arrayBuffer());
    const anygpu = await import("/site/module.js");
    await anygpu.default();
    const network = new anygpu.Network(file, await anygpu.Target.require("cpu"));
    network.prepare(Uint32Array.of(1, 128));

    const ort = await import("/peer/ort.wasm.min.mjs");
    ort.env.wasm.numThreads = 1;
    const session = await ort.InferenceSession.create(file);
    const bits = () => BigInt64Array.from({ length: 128 }, () => BigInt(Math.random() < 0.5));
    const input = (name) => [name, new ort.Tensor("int64", bits(), [1, 128])];
    const inputs = Object.fromEntries(session.inputNames.map(input));

    const contenders = [() => network.run(), () => session.run(inputs)];
    const times = [[], []];
    for (let turn = 0; turn < 25; turn++) {
        for (const [number, run] of contenders.entries()) {
            const start = performance.now();
            await run();
            if (turn >= 4) times[number].push(performance.now() - start);
        }
    }
    return [...times.map((own) => own.sort((a, b) => a - b)[10]), ort.env.versions.web];
}"""


def main() -> None:
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    with tempfile.TemporaryDirectory() as root, sync_playwright() as playwright:
        for name, target in {"site": sys.argv[1], "peer": sys.argv[2], "model.onnx": model}.items():
            Path(root, name).symlink_to(Path(target).resolve())
        handler = functools.partial(SimpleHTTPRequestHandler, directory=root)
        server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page()
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        ours, theirs, version = page.evaluate(COMPARE)
        print(f"Chromium {browser.version}, onnxruntime-web {version}")
        print(f"| MiniLM, 128 tokens | {ours:.1f} | {theirs:.1f} | {theirs / ours:.2f} |")


if __name__ == "__main__":
    main()
