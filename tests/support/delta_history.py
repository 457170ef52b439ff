"""What was written to a replica, by its Delta log and by its versions."""

import json
from pathlib import Path

from deltalake import DeltaTable, QueryBuilder


def head(location):
    return DeltaTable(str(location)).version()


def rows_written(location, since):
    """How many rows are in the data files that commits after `since` added as changes."""
    known = set(DeltaTable(str(location), version=since).file_uris())
    known = {uri.rpartition("/")[2] for uri in known}
    rows = 0
    for version in range(since + 1, head(location) + 1):
        for line in Path(location, f"_delta_log/{version:020}.json").read_text().splitlines():
            added = json.loads(line).get("add")
            # A file that gains a deletion vector is added again, and not written again.
            if added and added["dataChange"] and added["path"] not in known:
                known.add(added["path"])
                rows += json.loads(added["stats"])["numRecords"]
    return rows


def changed_ids(location, since):
    """The `id` of each row that has gone, and of each that has come, since that version."""
    query = (
        QueryBuilder()
        .register("old", DeltaTable(str(location), version=since))
        .register("new", DeltaTable(str(location)))
    )
    names = [field.name for field in DeltaTable(str(location)).schema().fields]
    columns = ", ".join(f'"{name}"' for name in names if name != "_rescued")

    def only_in(one, other):
        rows = f'SELECT {columns} FROM "{one}" EXCEPT SELECT {columns} FROM "{other}"'
        found = query.execute(f"SELECT id FROM ({rows}) ORDER BY id").read_all()
        return found["id"].to_pylist()

    return only_in("old", "new"), only_in("new", "old")
