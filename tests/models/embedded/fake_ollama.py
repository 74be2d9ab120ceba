"""A script that stands in for `ollama serve`. Its argument is the answer that its models give."""

import json
import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path


def create(model: str) -> None:
    folder = Path(os.environ["OLLAMA_MODELS"])
    layers = []
    for name, content in {"config": "{}", "weights": f"GGUF {sys.argv[1]}"}.items():
        (folder / "blobs" / f"sha256-{name}").write_text(content)
        layers.append({"digest": f"sha256:{name}", "size": len(content)})
    manifest = folder / "manifests" / "host" / "library" / model / "latest"
    manifest.parent.mkdir(parents=True)
    manifest.write_text(json.dumps({"config": layers[0], "layers": layers[1:]}))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.answer(dict(os.environ))

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/api/create":
            create(request["model"])
            self.answer({"status": "success"})
        else:
            self.answer({"message": {"content": sys.argv[1]}})

    def answer(self, body: object) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


if __name__ == "__main__":
    # A runner that only SIGKILL ends.
    subprocess.Popen(["/bin/sh", "-c", "trap '' TERM; exec /bin/sleep 60"])
    server = HTTPServer(("127.0.0.1", 0), Handler)
    print(f'msg="Listening on 127.0.0.1:{server.server_port} (version 0.0.0)"', flush=True)
    server.serve_forever()
