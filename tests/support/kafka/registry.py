"""A stand-in for a schema registry, by Confluent's REST API, and Avro in its framing."""

import base64
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fastavro

from cdc_assets.machine.server import HOST

PASSWORD = "registry-s3cret"
_AVRO = {"int8": "int", "int16": "int", "int32": "int", "int64": "long"}


class Registry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__((HOST, 0), _Handler)
        self.schemas, self.subjects, self.status = [], set(), 200
        self.url = f"http://app:{PASSWORD}@{HOST}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def encode(self, connect_schema, payload):
        """As Confluent's converter does."""
        schema, datum = _avro(connect_schema | {"optional": False}, set()), io.BytesIO()
        if schema not in self.schemas:
            self.schemas.append(schema)
        fastavro.schemaless_writer(datum, schema, _datum(connect_schema, payload))
        return b"\0" + self.schemas.index(schema).to_bytes(4) + datum.getvalue()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        posted = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.do_GET(json.loads(posted["schema"]))

    def do_GET(self, posted=None):
        login = base64.b64encode(f"app:{PASSWORD}".encode()).decode()
        status, body = self.server.status, {}
        if self.headers["Authorization"] != f"Basic {login}":
            status = 401
        elif status == 200 and posted:
            fastavro.parse_schema(posted)
            self.server.subjects.add(self.path.removeprefix("/subjects/").removesuffix("/versions"))
            if posted not in self.server.schemas:
                self.server.schemas.append(posted)
            body = {"id": self.server.schemas.index(posted)}
        elif status == 200 and self.path == "/schemas/types":
            body = ["AVRO"]
        elif status == 200:
            number = int(self.path.removeprefix("/schemas/ids/"))
            if number < len(self.server.schemas):
                body = {"schema": json.dumps(self.server.schemas[number])}
            else:
                status, body = 404, {"error_code": 40403}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


def _avro(schema, defined):
    kind, name = schema["type"], schema.get("name")
    found = {"type": _AVRO.get(kind, kind)}
    found |= {"connect.type": kind} if kind in ("int8", "int16") else {}
    found |= {"connect.name": name} if name else {}
    found |= {"connect.parameters": schema["parameters"]} if "parameters" in schema else {}
    if kind == "array":
        found["items"] = _avro({"optional": True} | schema["items"], defined)
    elif kind == "map":
        found["values"] = _avro({"optional": True} | schema["values"], defined)
    elif kind == "struct" and name in defined:
        found = name
    elif kind == "struct":
        defined.add(name)
        fields = [{"name": f["field"], "type": _avro(f, defined)} for f in schema["fields"]]
        found |= {"type": "record", "name": name, "fields": fields}
    elif name == "org.apache.kafka.connect.data.Decimal":
        digits = schema["parameters"]
        found |= {"logicalType": "decimal", "scale": max(0, int(digits["scale"]))}
        found["precision"] = max(int(digits["connect.decimal.precision"]), found["scale"])
    return ["null", found] if schema.get("optional") else found


def _datum(schema, value):
    if value is None:
        return None
    match schema["type"]:
        case "struct":
            return {f["field"]: _datum(f, value.get(f["field"])) for f in schema["fields"]}
        case "array":
            return [_datum(schema["items"], item) for item in value]
        case "bytes":
            return base64.b64decode(value)
        case "float" | "double":
            return float(value)
    return value
