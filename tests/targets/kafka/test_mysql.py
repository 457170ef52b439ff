"""What MySQL's log does not say, and a topic's readers must still be told."""

import pytest

from tests.support.kafka.consumer import changes_in
from tests.support.lab import Lab
from tests.support.sources import new_database

pytestmark = pytest.mark.slow


def test_cascades_and_minimal_images_are_sent_as_whole_changes(mysql, kit, tmp_path, engine, cdc):
    with new_database(mysql) as url:
        lab = Lab(url, tmp_path, engine)
        lab.configure(target=kit.config, retry={"for": "10s"})
        lab.database.play(
            "CREATE TABLE parent (id int PRIMARY KEY);"
            "CREATE TABLE child (id int PRIMARY KEY, parent int, n int, day date, FOREIGN KEY"
            " (parent) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE);"
            "INSERT INTO parent VALUES (1), (2); SET sql_mode = '';"
            "INSERT INTO child VALUES (1, 1, 10, '0000-00-00'), (2, 2, 20, NULL);"
        )
        lab.sync()
        lab.database.play(
            "UPDATE parent SET id = 3 WHERE id = 1; DELETE FROM parent WHERE id = 2;"
            "SET binlog_row_image = MINIMAL; UPDATE child SET n = 11;"
        )
        lab.sync()
        changes = changes_in(kit.kafka.read(lab.table("child").location))[2:]
        assert [(c.op, c.key["id"], c.after and [*c.after.values()]) for c in changes] == [
            ("u", 1, [1, 3, 10, "0000-00-00"]),
            ("d", 2, None),
            ("u", 1, [1, 3, 11, "0000-00-00"]),
        ]
        assert cdc("verify", config=lab.config).exit_code == 0
        assert lab.table("child").copies == 1
