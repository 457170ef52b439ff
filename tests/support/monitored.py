"""For tests of what watches a replicator: its whole configuration, a past, and a receiver."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

from cdc_assets.replicator.project import Project
from cdc_assets.state import tables
from cdc_assets.state.lease import Transaction


def configure(lab, **keys):
    """Adds keys at the top of the lab's configuration."""
    lab.config.write_text(yaml.safe_dump(yaml.safe_load(lab.config.read_text()) | keys))
    lab.replicator = Project.load(lab.config).replicator("lab")
    lab.store = lab.replicator.store


def insert(lab, table, **values):
    with lab.store.database.write() as connection:
        Transaction(lab.store, connection).insert(table, **values)


def record_first_copy(lab, name, ago):
    """As if a copy had landed that long ago, and held all that is staged."""
    table_id, at, view = lab.table(name).id, time.time() - ago, lab.store.view()
    last, version = view.replicator.last_sequence, view.tables[table_id].schema_version
    ours = {"table_id": table_id, "version": 0, "schema_version": version}
    applied = {"latest_applied": last, "copied_after": last, "copies": 1, "step": 1}
    insert(lab, tables.replicas, location="nowhere", **applied, **ours)
    insert(lab, tables.steps, number=1, kind="copy", began_at=at, **ours)
    return table_id


class Receiver:
    """A webhook on loopback. It answers with `code`, once `answering` is set."""

    def __init__(self):
        self.code, self.answering, self.requests, self.alerts = 200, threading.Event(), [], []
        self.answering.set()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                receiver.requests.append((self.path, self.headers))
                receiver.answering.wait()
                if (code := receiver.code) == 200:
                    receiver.alerts.append(body)
                self.send_response(code)
                self.send_header("Location", "/elsewhere")
                self.end_headers()

            def do_GET(self):
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://us%40er:hook-word@127.0.0.1:{self._server.server_port}/hook/token"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    @property
    def told(self):
        return [(alert["kind"], alert["state"], alert["table"]) for alert in self.alerts]

    def close(self):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()
