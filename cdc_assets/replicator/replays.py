"""Copies for a source that cannot be read: its log sends the table again, from a doubt on."""

import time
import uuid
from collections.abc import Collection, Sequence

from cdc_assets.model.source import SOMETIME, Replaying
from cdc_assets.state.records import Copy, TableRecord, View


def is_replayed(view: View, table: TableRecord) -> bool:
    """Whether the log has begun the table anew since its replica was last made."""
    record = view.replicas.get(table.table_id)
    # For a target that was added later, those events may be long gone.
    is_kept = table.pruned_through <= table.last_doubt
    return is_kept and (record is None or record.copied_after < table.last_doubt)


def ask_for_replays(log: Replaying, views: Sequence[View], asked: Collection[str]) -> list[str]:
    """`views` are the targets'. Returns the tables for which a request was declined."""
    declined = []
    for table in views[0].selected:
        needed = any(view.needs_copy(table) and not is_replayed(view, table) for view in views)
        is_due = needed or table.last_request > table.last_doubt or table.table_id in asked
        if is_due and not log.replay(table.table_id, needed=needed):
            declined.append(table.table_id)
    return declined


def copy_of_replay(table: TableRecord) -> Copy:
    """No chunks, into which every event since the doubt is folded."""
    after, version = table.last_doubt, table.schema_version
    return Copy(uuid.uuid4().hex, table.table_id, after, SOMETIME, version, 0, time.time())
