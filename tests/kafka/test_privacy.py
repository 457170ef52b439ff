"""What the source stores for itself holds no value of a hidden column."""

import pyarrow.parquet as pq
import pytest

from tests.support.judge import read_replica
from tests.support.kafka.messages import Table

pytestmark = pytest.mark.slow

TABLE = Table({"id": "string", "v": "string"})


def test_masked_keys_are_remembered_as_hashes_and_dead_letters_keep_no_message(topics):
    options = {"public.hidden": {"mask": {"id": "hash"}}}
    topics.configure(
        {"on_bad_record": "dead_letter"}, tables={"options": options}, mask_key="k" * 32
    )
    first = {}
    for name in ("hidden", "shown"):
        first[name] = TABLE.change(1, "c", {"id": f"{name}-key", "v": "old"})
        topics.send(name, [first[name], TABLE.change(2, "u", {"id": f"{name}-key", "v": "new"})])
    topics.sync()
    topics.send("hidden", [first["hidden"], (first["hidden"][0], b'{"id": "hidden-key')])
    topics.sync()

    assert list(topics.values("hidden").values()) == ["new"]
    [letter] = read_replica(topics.table("dead_letters").location).to_pylist()
    assert (letter["offset"], letter["key"], letter["value"]) == (3, None, None)
    marks = [pq.read_table(file).to_pylist() for file in topics.folder.rglob("marks/*.parquet")]
    assert "shown-key" in str(marks) and "hidden-key" not in str(marks)
