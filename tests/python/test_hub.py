"""The examples' downloads, from a hub that runs within the test."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import inputs
import pytest

SHARD = "model-0.safetensors"


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        *_, revision, name = self.path.split("/", 5)
        commit = hub.main if revision == "main" else revision
        hub.requests.append((self.command, revision, name, self.headers))
        contents = hub.commits[commit].get(name)
        if contents is None:
            return self.send_error(404)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.send_response(206 if start else 200)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", f'"{hashlib.sha1(contents).hexdigest()}"')
        self.send_header("Content-Length", str(len(contents) - start))
        self.end_headers()
        if self.command == "GET" and name == hub.stalls:
            self.wfile.write(contents[:1000])
            hub.ended.wait()
        elif self.command == "GET":
            self.wfile.write(contents[start:])
        hub.main = hub.next_main or hub.main

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    files = {path.name: path.read_bytes() for path in inputs.tiny_llama(tmp_path).iterdir()}
    server.commits, server.main, server.next_main = {"a1": files}, "a1", None
    server.requests, server.stalls, server.ended = [], None, threading.Event()
    for name in ["HF_HUB_CACHE", "HF_TOKEN", "HF_TOKEN_PATH", "HF_HUB_OFFLINE"]:
        monkeypatch.delenv(name, raising=False)
    for name in ["ALL_PROXY", "HTTPS_PROXY", "HTTP_PROXY"]:
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.lower(), raising=False)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.ended.set()
    server.shutdown()


@pytest.fixture
def generate(run):
    def generate(status=0):
        options = ["--model", "owner/tiny", "--adapter", "cpu", "--raw", "--json", "--tokens", 5]
        finished = run("examples/generate", *options, inputs.TINY_PROMPT, status=status)
        return finished.stderr if status else json.loads(finished.stdout)["tokens"]

    return generate


def test_the_cache_is_shared_and_works_offline(hub, generate, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "HF_HUB_OFFLINE" in generate(status=1) and not hub.requests
    monkeypatch.delenv("HF_HUB_OFFLINE")
    tokens = generate()
    folder = tmp_path / "home/hub/models--owner--tiny"
    assert (folder / "refs/main").read_text() == "a1"
    assert (folder / "snapshots/a1" / SHARD).resolve().parent == folder / "blobs"

    # As `hf download` leaves it.
    shutil.rmtree(folder / ".no_exist")
    hub.requests.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert generate() == tokens and not hub.requests
    monkeypatch.delenv("HF_HUB_OFFLINE")
    hub.shutdown()
    hub.server_close()
    assert generate() == tokens


def test_the_token_is_sent(hub, generate, tmp_path, monkeypatch):
    def sent():
        hub.requests.clear()
        generate()
        return {headers["Authorization"] for *_, headers in hub.requests}

    assert sent() == {None}
    (tmp_path / "home/token").write_text("stored\n")
    assert sent() == {"Bearer stored"}
    monkeypatch.setenv("HF_TOKEN", "given")
    assert sent() == {"Bearer given"}


def test_a_stalled_download_ends_and_is_resumed(hub, generate, monkeypatch):
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "2")
    hub.stalls = SHARD
    assert "resume" in generate(status=1)
    hub.stalls = None
    assert len(generate()) == 5
    ranges = [own["Range"] for verb, _, name, own in hub.requests if (verb, name) == ("GET", SHARD)]
    assert ranges == ["bytes=0-", "bytes=999-"]


def test_one_run_reads_one_commit(hub, generate):
    hub.commits["b2"], hub.next_main = {"config.json": b"{}"}, "b2"
    assert len(generate()) == 5
    assert {revision for _, revision, *_ in hub.requests[1:]} == {"a1"}


def test_a_file_that_was_missing_is_asked_for_again(hub, generate):
    tokens = generate()
    settings = json.dumps({"eos_token_id": tokens[0]}).encode()
    hub.commits["a1"]["generation_config.json"] = settings
    assert generate() == tokens[:1]
