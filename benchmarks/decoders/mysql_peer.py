"""Reads a binlog with the mysql-replication package, at its fastest settings."""

from collections import Counter

from pymysqlreplication import BinLogStreamReader
from pymysqlreplication.row_event import DeleteRowsEvent, UpdateRowsEvent, WriteRowsEvent

from cdc_assets.machine.server import HOST

_OPERATIONS = {
    WriteRowsEvent: "dml.insert",
    UpdateRowsEvent: "dml.update",
    DeleteRowsEvent: "dml.delete",
}
_SERVER_ID = 4242


def decode(port: int, file: str, position: int) -> Counter[str]:
    """Turn every row from there to the log's end into Python values, and keep none."""
    reader = BinLogStreamReader(
        {"host": HOST, "port": port, "user": "root", "ssl_disabled": True},
        server_id=_SERVER_ID,
        log_file=file,
        log_pos=position,
        resume_stream=True,
        only_events=list(_OPERATIONS),
        # It then parses a table's description once, and not before every statement.
        freeze_schema=True,
        enable_logging=False,
    )
    counts = Counter[str]()
    for event in reader:
        # Rows are decoded only when they are asked for.
        rows = event.rows
        counts[_OPERATIONS[type(event)]] += len(rows)
    reader.close()
    last = rows[-1].get("values") or rows[-1]["after_values"]
    assert len(last) == 10 and None not in last.values() and isinstance(last["note"], str), last
    return counts
