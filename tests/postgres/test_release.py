"""What `delete` removes from the source, and what it leaves."""

import pytest

from cdc_assets.machine.postgres import ThrowawayPostgres
from cdc_assets.model.errors import CdcError
from cdc_assets.model.source import Bookmark
from tests.support.follower import Follower


def test_two_projects_with_one_name_share_a_database_and_part(follower, tmp_path):
    other = Follower(follower.url, tmp_path / "other")
    follower.sync()
    other.sync()
    with follower.reading() as first, other.reading() as second:
        follower.sql("UPDATE t SET v = 'c' WHERE id = 1")
        first()
        second()
    follower.assert_equal("t")
    assert (follower.slots(), follower.publications()) == (2, 2)

    name = follower.memory["slot"]
    assert follower.source.release(follower.bookmark) == [f"slot {name}", f"publication {name}"]
    assert follower.source.release(follower.bookmark) == []
    assert (follower.slots(), follower.publications()) == (1, 1)
    other.sql("DELETE FROM t WHERE id = 2")
    other.sync().assert_equal("t")
    assert other.copies == {"t": 1}


@pytest.mark.slow
def test_after_a_lost_state_the_names_are_dropped_unless_the_slot_is_read(follower):
    with follower.sync().reading() as catch_up:
        with pytest.raises(CdcError, match="is using the slot"):
            follower.source.release(Bookmark())
        catch_up()
    assert (follower.slots(), follower.publications()) == (1, 1)
    assert len(follower.source.release(Bookmark())) == 2
    assert (follower.slots(), follower.publications()) == (0, 0)


@pytest.mark.slow
def test_another_server_with_the_same_names_is_left_alone(follower, follower_on):
    names = {"slot": follower.database.name, "publication": "shared"}
    follower.configure(source=names)
    with follower_on(ThrowawayPostgres(), source=names) as other:
        assert other.sync().source.release(follower.sync().bookmark) == []
        assert (other.slots(), other.publications()) == (1, 1)


def test_a_publication_that_was_only_named_is_left_alone(follower):
    follower.sql("CREATE PUBLICATION theirs")
    follower.configure(source={"publication": "theirs"})

    assert follower.source.release(Bookmark()) == []
    assert follower.publications() == 1
