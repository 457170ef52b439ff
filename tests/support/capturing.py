"""A replicator that only captures, and the faults that tests put in its way."""

import errno

from cdc_assets.model.errors import CdcError


def begun(lab):
    """Paused, and reading the log of an empty table `t`."""
    lab.sql("CREATE TABLE t (id int PRIMARY KEY, note text)")
    lab.store.set_paused(True)
    lab.sync()
    return lab


def fill_the_disk(*_):
    raise OSError(errno.ENOSPC, "full")


def lose_the_commit(*_):
    raise CdcError("test", "The commit was lost.", "None.")
