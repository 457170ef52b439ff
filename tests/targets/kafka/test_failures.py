"""Steps that are cut short, writers that are overtaken, and topics that lose messages."""

import itertools
import json

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic

from cdc_assets.model import crash_points
from cdc_assets.model.errors import TransientError
from cdc_assets.model.target import UNREACHABLE
from cdc_assets.replicator.attempts import Attempts
from cdc_assets.replicator.microbatch import MicroBatch
from cdc_assets.targets.kafka import messages, transactions
from tests.support.kafka.broker import Kafka
from tests.support.kafka.consumer import changes_in

pytestmark = pytest.mark.slow


@pytest.fixture
def small_transactions(monkeypatch):
    """Each takes two rows."""
    monkeypatch.setattr(transactions, "FILLING", 0)
    monkeypatch.setattr(messages, "_CELLS", 45)


def begin(bench, key="PRIMARY KEY"):
    bench.play(f"CREATE TABLE t (id int {key}); ALTER TABLE t REPLICA IDENTITY FULL")
    bench.play("INSERT INTO t VALUES (0)")
    bench.sync()
    return bench.table("t").location


def at_mid_write(monkeypatch, numbers, act):
    count = itertools.count()
    listener = lambda point: point == "mid_write" and next(count) in numbers and act()  # noqa: E731
    monkeypatch.setattr(crash_points, "listeners", [listener])
    return count


def cut_short():
    raise TransientError("test", "Cut short.", "")


def test_a_step_of_many_transactions_goes_on_where_it_stopped(
    bench, sent, cdc, small_transactions, monkeypatch
):
    topic, seen = begin(bench, key=""), []
    bench.play("INSERT INTO t SELECT generate_series(1, 9)")
    at_mid_write(monkeypatch, (2, 4), lambda: (seen.append(sent("t")), cut_short()))
    bench.sync()
    assert seen == ["r0 c1 c2 c3 c4", "r0 c1 c2 c3 c4 c5 c6"]
    assert sent("t") == "r0 c1 c2 c3 c4 c5 c6 c7 c8 c9"
    blocks = [json.loads(m.value())["payload"]["transaction"] for m in bench.kit.kafka.read(topic)]
    assert [block["data_collection_order"] for block in blocks[1:]] == list(range(1, 10))
    assert bench.command(cdc, "verify")["tables"][0]["rows"] == 10


def test_a_copy_that_is_cut_short_is_taken_back(bench, sent, cdc, small_transactions, monkeypatch):
    bench.play("CREATE TABLE t (id int); ALTER TABLE t REPLICA IDENTITY FULL")
    bench.play("INSERT INTO t SELECT 1 FROM generate_series(1, 5)")
    send, count = transactions.Transaction.send, itertools.count()
    failing = lambda *given: cut_short() if next(count) == 1 else send(*given)  # noqa: E731
    monkeypatch.setattr(transactions.Transaction, "send", failing)
    bench.sync()
    assert sent("t") == "r1 r1 t r1 r1 r1 r1 r1"
    assert bench.command(cdc, "verify")["tables"][0]["rows"] == 5


def test_a_writer_whose_id_is_taken_in_mid_step_commits_nothing(bench, sent, monkeypatch):
    begin(bench)
    other = Producer(
        bench.kit.kafka.client | {"transactional.id": f"cdc-assets.{bench.kit.prefix}"}
    )
    tries = at_mid_write(monkeypatch, [0], lambda: other.init_transactions(60))
    bench.play("INSERT INTO t VALUES (1), (2)")
    bench.sync()
    assert next(tries) == 2
    assert sorted(sent("t").split()) == ["c1", "c2", "r0"]


def test_a_topic_that_retention_has_cut_is_not_verified_until_it_is_sent_again(bench, sent, cdc):
    topic = begin(bench, key="")
    bench.kit.kafka.expire(topic)
    bench.play("INSERT INTO t VALUES (1)")
    bench.sync()
    [verdict] = bench.command(cdc, "verify", code=1)["tables"]
    assert verdict["error"]["code"] == "topic_incomplete"

    assert cdc("resnapshot", "lab", f"{bench.schema}.t", config=bench.config).exit_code == 0
    bench.sync()
    assert sent("t") == "c1 t r0 r1"
    assert bench.command(cdc, "verify")["tables"][0]["rows"] == 2


def test_a_deleted_topic_or_a_strangers_message_has_the_table_sent_again(bench, sent):
    topic = begin(bench)
    bench.kit.kafka.delete(topic)
    bench.sync()
    assert sent("t") == "t r0"
    bench.kit.kafka.send(topic, [(b"a stranger's", None)], partition=2)
    bench.sync()
    assert sent("t") == "t r0 t r0"


def test_a_topic_that_cannot_take_a_table_fails_only_that(bench):
    kit, limits = bench.kit, {"small": {"max.message.bytes": 9000}}
    limits |= {"compacted": {"cleanup.policy": "compact"}, "fine": {}}
    for name, settings in limits.items():
        new = NewTopic(kit.place(bench.schema, name), 1, config=settings)
        kit.kafka.admin.create_topics([new])[new.topic].result()
        bench.play(
            f"CREATE TABLE {name} (id int PRIMARY KEY, v text)",
            f"INSERT INTO {name} SELECT 1, string_agg(md5(n::text), '')"
            " FROM generate_series(1, 999) n",
        )
    bench.sync(fails=True)
    errors = {table.table: table.error and table.error.code for table in bench.status().tables}
    assert errors == {"small": "message_too_large", "compacted": "cleanup_policy", "fine": None}


def test_assess_names_a_refused_setting_and_a_newer_ledger(bench):
    bench.configure(target=bench.kit.config | {"replication_factor": 99})
    assert [problem.code for problem in bench.replicator.target.assess()] == ["topic_refused"]
    ledger = f"__cdc-assets.{bench.kit.prefix}"
    bench.kit.kafka.create(ledger)
    bench.kit.kafka.send(ledger, [(b"topic/t", b'{"format": 2}')])
    assert [problem.code for problem in bench.replicator.target.assess()] == ["newer_ledger"]


def test_a_broker_that_dies_in_mid_step_is_unreachable_and_loses_nothing(lab, monkeypatch):
    with Kafka(lab.folder) as kafka:
        target = {"url": f"kafka://{kafka.address}/p", "transaction_timeout": "15s"}
        lab.configure(target=target, retry={"for": "1ms"})
        lab.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (0)")
        lab.sync()
        at_mid_write(monkeypatch, [0], kafka.process.kill)
        lab.sql("INSERT INTO t VALUES (1), (2)")
        lab.sync(fails=True)
        assert lab.table("t").error.code == UNREACHABLE

        kafka.start()
        lab.configure(target=target)
        lab.sync()
        assert [change.after["id"] for change in changes_in(kafka.read("p.public.t"))] == [0, 1, 2]


def test_a_topic_that_was_made_again_for_another_producer_is_left_alone(bench):
    topic = begin(bench)
    bench.kit.kafka.delete(topic)
    bench.kit.make_foreign(bench.schema, "t")
    bench.configure(retry={"for": "1ms"})
    bench.sync(fails=True)
    assert bench.table("t").error.code == "foreign_table"
    bench.replicator.target.drop(topic)
    assert bench.rows_at(topic) == [{"id": 7, "v": "theirs"}]


def test_a_table_keeps_its_topic_until_its_last_changes_are_sent(bench, sent, monkeypatch):
    begin(bench)
    for script in ("INSERT INTO t VALUES (1)", "ALTER TABLE t RENAME TO u"):
        bench.play(script)
        with MicroBatch(bench.replicator, bench.engine) as batch:
            batch.stage()
    # As if each back-off had passed by the time that the tables are placed.
    monkeypatch.setattr(Attempts, "is_due", lambda *_: True)
    at_mid_write(monkeypatch, [0], cut_short)
    bench.sync()
    assert sent("t") == "r0 c1"
