"""A topic has the changes of just the rows that match."""

import pytest

pytestmark = pytest.mark.slow


def test_row_is_created_as_it_comes_to_match_and_deleted_as_it_ceases_to(bench, sent):
    bench.configure(tables={"options": {"*.*": {"where": "v > 0", "mode": "history"}}})
    bench.play(
        "CREATE TABLE keyed (id int PRIMARY KEY, v int); CREATE TABLE bag (id int, v int)",
        "ALTER TABLE bag REPLICA IDENTITY FULL",
        "INSERT INTO keyed VALUES (1, 1), (2, 0); INSERT INTO bag TABLE keyed",
    )
    bench.sync()
    script = """
        UPDATE {t} SET v = 2 WHERE id = 1; UPDATE {t} SET v = -1 WHERE id = 2;
        UPDATE {t} SET v = 0 WHERE id = 1; UPDATE {t} SET id = 3, v = 1 WHERE id = 2;
        DELETE FROM {t} WHERE id = 1; INSERT INTO {t} VALUES (4, 0); TRUNCATE {t};
        INSERT INTO {t} VALUES (3, 0); UPDATE {t} SET v = 1; DELETE FROM {t}
    """
    bench.play(script.format(t="keyed"), script.format(t="bag"))
    bench.sync()
    assert sent("keyed") == sent("bag") == "r1 u1 d1 c3 t c3 d3"
