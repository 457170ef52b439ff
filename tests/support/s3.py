"""MinIO on loopback, and a relay in front of it that can hold back a commit."""

import os
import re
import signal
import socket
import socketserver
import subprocess
import tempfile
import threading
import uuid
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from pyarrow.fs import S3FileSystem

from cdc_assets.machine.conda import install
from cdc_assets.machine.server import HOST, ThrowawayServer
from cdc_assets.model.errors import CdcError

KEY, SECRET, REGION = "tester", "s3cret/of+the-store", "us-east-1"


class S3Server(ThrowawayServer):
    _CLEAN_STOP = signal.SIGTERM
    _IMMEDIATE_STOP = signal.SIGKILL
    _STOP_SECONDS = 10

    def __init__(self):
        super().__init__(Path(tempfile.mkdtemp(prefix="cdc-s3-")), True, "minio.log", {})
        self.endpoint = f"http://{HOST}:{self.port}"

    def environment(self, endpoint=None):
        """Complete, so that no client looks for credentials or a region anywhere else."""
        return {
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_SESSION_TOKEN": "",
            "AWS_REGION": REGION,
            "AWS_ENDPOINT_URL": endpoint or self.endpoint,
            "AWS_ENDPOINT_URL_S3": endpoint or self.endpoint,
        }

    def new_bucket(self):
        name = f"b{uuid.uuid4().hex}"
        S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            region=REGION,
            endpoint_override=self.endpoint,
            allow_bucket_creation=True,
        ).create_dir(name)
        return f"s3://{name}"

    def _make_data(self):
        self.data.mkdir()

    def _serve(self):
        program = install("minio-server", "The tests of S3 need it.") / "bin" / "minio"
        settings = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET}
        settings |= dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
        with self.log.open("ab") as log:
            return subprocess.Popen(
                [program, "server", "--address", f"{HOST}:{self.port}", self.data],
                env={"PATH": os.defpath, "HOME": str(self._folder), **settings},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def _is_ready(self, server):
        connection = HTTPConnection(HOST, self.port, timeout=5)
        try:
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False
        finally:
            connection.close()

    def _not_started(self):
        return CdcError("no_s3", f"MinIO did not start:\n{self._log_tail()}", "See its log.")


class CommitGate(socketserver.ThreadingTCPServer):
    """Passes everything on, but a Delta commit only once `open` is set."""

    daemon_threads = True

    def __init__(self, server):
        self.reached, self.open = threading.Event(), threading.Event()
        self.upstream = (HOST, server.port)
        super().__init__((HOST, 0), None)
        self.endpoint = f"http://{HOST}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *exception):
        self.open.set()
        self.shutdown()
        self.server_close()

    def finish_request(self, request, client_address):
        with socket.create_connection(self.upstream) as upstream:
            threading.Thread(target=self._pump, args=(upstream, request), daemon=True).start()
            self._pump(request, upstream)

    def _pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                if re.match(rb"PUT \S+/_delta_log/\d+\.json ", data):
                    self.reached.set()
                    self.open.wait()
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
