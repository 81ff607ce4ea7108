"""hf:// models, through the real client and a hub on loopback."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests import llama, models

COMMIT = "1" * 40


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@contextmanager
def hub(files, downloads):
    """Serves each file with the headers that the hub gives a large one. Yields the client's environment."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            content = files.get(self.path.rpartition("/")[2], b"")
            self.send_response(200 if content else 404)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("X-Linked-Etag", f'"{sha256(content)}"')
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

        def do_GET(self):
            if content := self.do_HEAD():
                downloads.append(self.path.rpartition("/")[2])
            self.wfile.write(content)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_DISABLE_XET": "0"}
        server.shutdown()


def put_in_cache(project, name, content):
    """Lays a file out as huggingface_hub 2.8 does by default. Its content is named by a hash that is no SHA-256."""
    xet_hash, repo = sha256(b"xet" + content), project.dir / "hf/models--acme--kws"
    shared = project.write(f"hf/blobs/{xet_hash[:2]}/{xet_hash}", content)
    for link, target in {
        repo / "blobs" / sha256(content): f"../../blobs/{xet_hash[:2]}/{xet_hash}",
        repo / "snapshots" / COMMIT / name: f"../../blobs/{sha256(content)}",
    }.items():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)
    project.write("hf/models--acme--kws/refs/main", COMMIT)
    return shared


def test_a_sound_file_of_the_clients_shared_store_is_used_and_a_damaged_one_is_downloaded_again(project):
    models.save_external(models.layers(), project.dir / "m.onnx")
    files = {name: (project.dir / name).read_bytes() for name in ("m.onnx", "weights.bin")}
    _, weights = (put_in_cache(project, name, content) for name, content in files.items())

    def digest_of_model(env):
        env |= {"HF_HUB_CACHE": str(project.dir / "hf"), "HF_HOME": str(project.dir / "hf-home")}
        env |= {"XDG_CACHE_HOME": str(project.dir / "cache"), "PHONERACK_RUNTIME": ""}
        run = project.phonerack("inspect", "hf://acme/kws/m.onnx", "--json", env=env)
        assert run.status == 0, run
        return json.loads(run.stdout)["sha256"]

    sound, downloads = digest_of_model({"HF_HUB_OFFLINE": "1"}), []
    weights.unlink()
    weights.write_bytes(bytes(len(files["weights.bin"])))
    with hub(files, downloads) as env:
        assert digest_of_model(env) == sound
    assert downloads == ["weights.bin"]


def test_every_part_of_a_split_gguf_model_is_downloaded(project):
    names = "m-00001-of-00002.gguf", "m-00002-of-00002.gguf"
    files = {name: llama.write_model(project.dir / name, seed=seed).read_bytes() for seed, name in enumerate(names)}
    with hub(files, downloads := []) as env:
        env |= {"HF_HUB_CACHE": str(project.dir / "hf"), "HF_HOME": str(project.dir / "hf-home")}
        run = project.phonerack("inspect", f"hf://acme/chat/{names[0]}", "--json", env=env)
    assert (json.loads(run.stdout)["parts"], downloads) == (2, list(names))
