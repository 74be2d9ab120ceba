"""A script that stands in for `ollama serve`, in the version that its argument names.

It treats its store as Ollama's source does: manifest/, server/create.go, server/routes.go and compatmigrate/.
"""

import hashlib
import json
import os
import subprocess
import sys
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

VERSION = sys.argv[1]
MINOR = int(VERSION.split(".")[1])
STORE = Path(os.environ["OLLAMA_MODELS"])
LAYER = "application/vnd.ollama.image."


def blob(digest):
    return STORE / "blobs" / digest.replace(":", "-")


def layer(kind, data):
    digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
    if not blob(digest).exists():
        blob(digest).write_bytes(data)
    return {"mediaType": LAYER + kind, "digest": digest, "size": len(data)}


def places(name):
    """Where a model's manifest may be, the preferred place first."""
    parts = name.split("/")
    host, namespace, last = ["registry.ollama.ai", "library"][: 3 - len(parts)] + parts
    rest = Path(namespace, *(last if ":" in last else f"{last}:latest").split(":"))
    new_host = host.replace("registry.ollama.ai", "ollama.com").replace(":", "%3A")
    return [STORE / "manifests-v2" / new_host / rest] * (MINOR >= 40) + [STORE / "manifests" / host / rest]


def names():
    found = set()
    for layout in ["manifests"] + ["manifests-v2"] * (MINOR >= 40):
        for path in STORE.glob(f"{layout}/*/*/*/*"):
            name = "{}/{}/{}:{}".format(*path.parts[-4:]).replace("%3A", ":")
            found.add(name.removeprefix("registry.ollama.ai/").removeprefix("ollama.com/").removeprefix("library/"))
    return found


def read(name):
    """The manifest that runs, and its digest. Of a list, that is the child for llama.cpp."""
    known = next((other for other in names() if other.lower() in (name.lower(), f"{name.lower()}:latest")), name)
    paths = places(known)
    data = next(filter(Path.exists, paths), paths[0]).read_bytes()
    if children := json.loads(data).get("manifests"):
        data = blob(children[-1]["digest"]).read_bytes()
    return json.loads(data), hashlib.sha256(data).hexdigest()


def write(name, manifest):
    path, data = places(name)[0], json.dumps(manifest).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    if MINOR >= 40:
        target, allowed = blob(layer("manifest", data)["digest"]), os.environ.get("FAKE_LINKS", "symlink").split()
        if "symlink" in allowed:
            return path.symlink_to(os.path.relpath(target, path.parent))
        if "link" in allowed:
            return path.hardlink_to(target)
    return path.write_bytes(data)


def parts(manifest):
    return [manifest["config"], *manifest["layers"]]


def listing():
    models = []
    for name in names():
        with suppress(OSError, ValueError):
            manifest, digest = read(name)
            blob(manifest["config"]["digest"]).stat()
            models.append({"name": name, "digest": digest, "size": sum(part["size"] for part in parts(manifest))})
    return models


def create(request):
    [(file, digest)] = request["files"].items()
    if not file.endswith(".gguf") or (MINOR >= 35 and request.get("quantize")):
        return 400, {"error": "create-time quantization is only supported for safetensors imports"}
    weights = blob(digest).read_bytes()
    if not weights.startswith(b"GGUF"):
        return 400, {"error": "supplied file was not in GGUF format"}
    # These versions pass the file through llama-quantize, and the older ones record its path.
    model = layer("model", weights + b"rewritten" * (30 <= MINOR < 35))
    model["from"] = str(blob(digest)) if MINOR < 30 else file
    layers = [model, layer("template", request["template"].encode())]
    write(request["model"], {"config": layer("config", b'{"model_format":"gguf"}'), "layers": layers})
    return 200, {"status": "success"}


def show(request):
    config, weights, template = (blob(part["digest"]) for part in parts(read(request["model"])[0])[:3])
    config.stat()
    weights.stat()
    modelfile = f"# FROM {request['model']}\n\nFROM {weights}\nTEMPLATE {template.read_text()}"
    return 200, {"modelfile": modelfile, "template": template.read_text()}


def delete(request):
    manifest, _ = read(request["model"])
    for path in places(request["model"]):
        path.unlink(missing_ok=True)
    for part in parts(manifest):
        blob(part["digest"]).unlink(missing_ok=True)
    return 200, None


def chat(request):
    manifest, digest = read(request["model"])
    model, *others = manifest["layers"]
    weights = blob(model["digest"]).read_bytes()
    if MINOR >= 40 and not weights.endswith(b"converted"):
        # A load converts an older model, and sets the times of the layers that the result shares with it.
        for other in others:
            os.utime(blob(other["digest"]))
        children = [manifest, manifest | {"layers": [layer("model", weights + b"converted"), *others]}]
        write(request["model"], {"manifests": [layer("manifest", json.dumps(child).encode()) for child in children]})
    flash = os.environ.get("OLLAMA_FLASH_ATTENTION") == "1"
    kv = os.environ.get("OLLAMA_KV_CACHE_TYPE", "f16") if flash else "f16"
    print(f"llama_context: flash_attn    = {int(flash) if MINOR < 12 else ['disabled', 'enabled'][flash]}")
    print(f"llama_kv_cache: size = 45.00 MiB, K ({kv}): 22.50 MiB, V ({kv}): 22.50 MiB", flush=True)
    return 200, {"message": {"content": digest}, "done": True, "done_reason": "stop"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        replies = {"/": dict(os.environ), "/api/version": {"version": VERSION}, "/api/tags": {"models": listing()}}
        self.answer(200, replies.get(self.path, {}))

    def do_HEAD(self):
        self.answer(200 if blob(self.path.removeprefix("/api/blobs/")).is_file() else 404, None)

    def do_POST(self):
        body, last = self.rfile.read(int(self.headers["Content-Length"])), self.path.rpartition("/")[2]
        try:
            if self.path.startswith("/api/blobs/"):
                self.answer(201 if layer("", body)["digest"] == last else 400, None)
            else:
                self.answer(*{"create": create, "show": show, "delete": delete, "chat": chat}[last](json.loads(body)))
        except (FileNotFoundError, ValueError) as error:
            self.answer(404 if isinstance(error, OSError) else 500, {"error": str(error)})

    def do_DELETE(self):
        self.do_POST()

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(b"" if body is None else json.dumps(body).encode() + b"\n")


def tidy():
    """What a server does to its store as it starts."""
    (STORE / "blobs").mkdir(parents=True, exist_ok=True)
    for path in STORE.glob("blobs/sha256:*"):
        path.rename(blob(path.name))
    if MINOR >= 40:
        (STORE / "metadata").mkdir(exist_ok=True)
    if not os.environ.get("OLLAMA_NOPRUNE"):
        used = {blob(part["digest"]) for name in names() for part in parts(read(name)[0])}
        for path in set(STORE.glob("blobs/*")) - used - {path.resolve() for path in STORE.glob("manifests-v2/*/*/*/*")}:
            path.unlink()


if __name__ == "__main__":
    tidy()
    # A runner that only SIGKILL ends.
    subprocess.Popen(["/bin/sh", "-c", "trap '' TERM; exec /bin/sleep 60"])
    server = HTTPServer(("127.0.0.1", 0), Handler)
    print(f'msg="Listening on 127.0.0.1:{server.server_port} (version {VERSION})"', flush=True)
    server.serve_forever()
