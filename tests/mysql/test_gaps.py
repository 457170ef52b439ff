"""Which doubts are gaps in the log, and so fall under `on_lost_position`."""

from cdc_assets.model.events import Described, Truncated
from cdc_assets.sources.mysql.log import MySqlLog
from cdc_assets.sources.mysql.tracker import Tracker
from tests.support.captured import Captured


def test_only_a_gap_is_a_lost_position(mysql_database, tmp_path, engine, monkeypatch):
    seen, read = [], MySqlLog.read

    def recording(*arguments):
        for event in read(*arguments):
            seen.append(event)
            yield event

    def lost():
        seen.clear()
        lab.sync()
        return sorted(e.table.name for e in seen if isinstance(e, Described) and e.lost_position)

    monkeypatch.setattr(MySqlLog, "read", recording)
    lab = Captured(mysql_database, tmp_path, engine)
    lab.store.set_paused(True)
    lab.sql("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE adrift (id int PRIMARY KEY)")
    assert lost() == []

    lab.sql("TRUNCATE t")
    source, end = lab.replicator.source, lab.replicator.source.log_end()
    lab.sql("ALTER TABLE adrift DROP PRIMARY KEY")
    with monkeypatch.context() as patch:
        patch.setattr(Tracker, "wants_look", False)
        assert lost() == []
    assert lab.store.memory(lab.table("adrift").id)["adrift"]
    [truncated] = [event for event in seen if isinstance(event, Truncated)]
    assert source.is_within(truncated.position, end)

    lab.sql("INSERT INTO t VALUES (1); CREATE TABLE new (id int)")
    lab.database.lose_position()
    assert lost() == ["adrift", "t"]
    assert lost() == []

    lab.configure(copy={"mode": "only"})
    lab.sync()
    lab.configure()
    assert lost() == []
