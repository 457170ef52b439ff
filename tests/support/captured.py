"""A paused replicator on MySQL or MariaDB, judged by what it stages. Nothing waits for Spark."""

from tests.support.lab import Lab


class Captured(Lab):
    """Follows `t (id, v)`, which starts empty, so that its events alone must give its rows."""

    def begin(self, more=""):
        self.sql(f"CREATE TABLE t (id int PRIMARY KEY, v longtext); {more}".rstrip("; "))
        return self.attach()

    def attach(self):
        self.store.set_paused(True)
        self.sync()
        self._doubts = self._last_doubts()
        return self

    def doubted(self):
        """The tables that have been given a reason to copy since the last call."""
        before, self._doubts = self._doubts, self._last_doubts()
        return {name for name, mark in self._doubts.items() if mark != before.get(name)}

    def assert_follows(self):
        self.sync()
        assert not self.doubted()
        rows = {}
        for event in self.events("t"):
            if event["_operation"] != "insert":
                del rows[event["_before_c1"]]
            if event["_operation"] != "delete":
                assert event["c1"] not in rows
                rows[event["c1"]] = event.get("c2")
        assert rows == dict(self.sql("SELECT id, v FROM t"))

    def _last_doubts(self):
        return {t.name: (t.table_id, t.last_doubt) for t in self.store.view().selected}
