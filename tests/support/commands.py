"""A lab's replicator, driven through the command line."""

import json
from collections import Counter

from tests.support.judge import read_replica


class Commands:
    def __init__(self, cdc, lab):
        self.cdc = cdc
        self.lab = lab

    def __call__(self, *arguments, code=0):
        result = self.cdc(*arguments, config=self.lab.config)
        assert result.exit_code == code, result
        assert "Traceback" not in result.stderr, result
        return result

    def json(self, *arguments, code=0):
        [replicator] = json.loads(self(*arguments, "--json", code=code).stdout)["replicators"]
        return replicator

    def mark(self):
        """Syncs. Returns the latest cut, and the source's rows by `schema.table`."""
        self.lab.sync()
        [cut] = self.json("cuts", "lab", "--limit", 1)["cuts"]
        names = self.lab.database.table_names()
        return cut, {name: Counter(self.lab.sql(f"SELECT * FROM {name}")) for name in names}

    def rewind(self, mark, by="sequence"):
        report = self.json("rewind", "lab", "--to", mark[0][by])
        self.assert_holds(mark[1])
        return report

    def assert_holds(self, tables):
        """Each replica is looked for where a reader would, under its table's name."""
        for name, rows in tables.items():
            replica = read_replica(self.lab.folder.joinpath("lake", *name.split(".")))
            own = replica.drop_columns(["_sequence_num", "_rescued"]).to_pylist()
            assert Counter(tuple(row.values()) for row in own) == rows, name

    def resume(self):
        """Returns how often each table has been copied."""
        self("resume")
        self.lab.sync()
        self.lab.assert_equal()
        return {table.table: table.copies for table in self.lab.status().tables}
