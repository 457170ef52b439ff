"""The table options of a Delta target, from a source and through the commands."""

import pytest
from deltalake import DeltaTable


@pytest.mark.slow
def test_partitions_follow_a_rename_a_rewind_and_a_value_that_they_cannot_keep(lab, cdc):
    def configure(**options):
        target = {"url": "lake", "delta": {"column_mapping": True}}
        lab.configure(target=target, tables={"options": {"public.t": options}})

    def partitions():
        lab.assert_equal()
        return DeltaTable(lab.table("t").location).metadata().partition_columns

    configure(partition_by=["the region"])
    lab.sql('CREATE TABLE t (id int PRIMARY KEY, "the region" text, n int)')
    lab.sql("INSERT INTO t VALUES (1, 'eu', 1), (2, NULL, 2), (3, 'a/b', 3)")
    lab.sync()
    assert partitions() == ["the region"]
    sequence, files = lab.table("t").latest_applied, DeltaTable(lab.table("t").location).file_uris()

    lab.sql('ALTER TABLE t RENAME "the region" TO area')
    lab.sql("ALTER TABLE t DROP n")
    lab.sync()
    assert partitions() == ["area"]
    assert set(DeltaTable(lab.table("t").location).file_uris()) == set(files)

    assert cdc("rewind", "lab", "--to", sequence, config=lab.config).exit_code == 0
    assert DeltaTable(lab.table("t").location).metadata().partition_columns == ["the region"]
    assert cdc("resume", config=lab.config).exit_code == 0
    lab.sql("UPDATE t SET area = '' WHERE id = 1")
    lab.sync(fails=True)
    assert lab.table("t").error.code == "bad_partition"

    configure(cluster_by=["area"])
    assert cdc("resnapshot", "lab", "public.t", config=lab.config).exit_code == 0
    lab.sync()
    assert partitions() == []
    assert cdc("verify", config=lab.config).exit_code == 0
