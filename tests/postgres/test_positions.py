"""Positions in a user's words."""

import pytest

from cdc_assets.model.errors import ConfigError
from cdc_assets.sources.postgres.positions import format_lsn, parse_lsn
from tests.support.follower import Follower


def test_a_position_read_between_two_commits_holds_just_the_first(follower):
    source = follower.sync().source
    with follower.database.session() as first, follower.database.session() as second:
        # The second commit's record is then the very next thing in the log.
        second("BEGIN; INSERT INTO t VALUES (4)")
        first("INSERT INTO t VALUES (3)")
        [(between,)] = first("SELECT pg_current_wal_lsn()::text")
        second("COMMIT")
    follower.sql("TRUNCATE t")
    follower.sync()

    commits = [event["_commit_position"] for event in follower.events]
    commits.append(follower.truncates[0].position)
    assert commits == sorted(commits)

    def within(position):
        return [source.is_within(commit, position) for commit in commits]

    assert within(between) == within(format_lsn(parse_lsn(commits[1]))) == [True, False, False]
    assert within(commits[1]) == [True, True, False]
    assert within(follower.offset) == [True, True, True]
    assert source.goal_at(between.lower()) == between
    assert not source.reached(commits[1], source.goal_at(commits[1]))


def test_a_goal_that_is_not_on_the_disk_yet_is_reached(follower):
    follower.sync()
    with follower.database.session() as run:
        run("SET synchronous_commit = off")
        run("INSERT INTO t VALUES (3)")
        [(position,)] = run("SELECT pg_current_wal_insert_lsn()::text")
    goal = follower.source.goal_at(position)
    assert follower.source.reached(goal, position)
    assert follower.value("SELECT pg_current_wal_flush_lsn() >= %s::pg_lsn", [goal])


@pytest.mark.parametrize("text", ["", "12", "0/", "0/G", "0/123456789", "-1/0", "FFFF/0"])
def test_what_is_no_position_of_this_log_is_refused(postgres, tmp_path, text):
    with pytest.raises(ConfigError):
        Follower(postgres.url(), tmp_path).source.goal_at(text)
