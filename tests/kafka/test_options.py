"""A source that cannot be read copies a table by replaying its topic."""

import pytest

from tests.support.kafka.messages import Table

pytestmark = pytest.mark.slow


def test_mask_that_is_added_replays_the_topic_and_holds_through_a_rename(topics):
    old, new = Table({"id": "int32", "v": "string"}), Table({"id": "int32", "w": "string"})
    topics.send("t", [old.change(1, "c", {"id": 1, "v": "clear"})])
    topics.sync()
    topics.send("t", [old.change(2, "c", {"id": 2, "v": "SECRET"})])
    topics.configure(tables={"options": {"public.t": {"mask": {"v": "redact"}}}})
    topics.sync()
    assert topics.values("t") == {1: "[redacted]", 2: "[redacted]"}

    topics.send("t", [new.change(3, "c", {"id": 3, "w": "SECRET"})])
    topics.sync(fails=True)
    assert "gained w" in topics.table("t").error.message
    topics.configure(tables={"options": {"public.t": {"mask": {"v": "redact", "w": "redact"}}}})
    topics.sync()
    assert topics.rows("t")[3]["w"] == "[redacted]"
    assert "SECRET" not in str(topics.events("t"))
