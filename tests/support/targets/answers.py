"""A server on loopback that gives one answer to everything, and a key to log in to it with."""

import gzip
import json
import threading
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa


@contextmanager
def answering(status, answer):
    """The server has an `endpoint`, and the `bodies` of the requests that had one."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if body := self.rfile.read(int(self.headers.get("Content-Length", 0))):
                is_zipped = self.headers.get("Content-Encoding") == "gzip"
                server.bodies.append(json.loads(gzip.decompress(body) if is_zipped else body))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.endpoint, server.bodies = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@cache
def private_key(passphrase=None):
    """In PEM form."""
    lock = passphrase and serialization.BestAvailableEncryption(passphrase.encode())
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    key = rsa.generate_private_key(65537, 2048)
    return key.private_bytes(*form, lock or serialization.NoEncryption()).decode()
