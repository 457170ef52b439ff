"""Which ancestors pass cascades on to a table, and from which version of their replicas."""

from dataclasses import dataclass, field

from cdc_assets.changes.cascades.events import cascades_in
from cdc_assets.changes.cascades.terms import Cascade, require_room, underivable
from cdc_assets.model.schema import ROW_KEY, ForeignKey, Schema
from cdc_assets.replicator.frames import Staged
from cdc_assets.state.records import Landed, View
from cdc_assets.state.store import Store


@dataclass
class Window:
    """The stretch of one table that is replayed."""

    staged: Staged
    cascades: list[Cascade]
    start: Landed | None = None
    """The step whose version is the base. None: the base is the one that the caller has."""
    foreign_keys: tuple[ForeignKey, ...] = ()
    relayed: list[ForeignKey] = field(default_factory=list)


def passes_on(parents_keys: tuple[ForeignKey, ...], link: ForeignKey) -> bool:
    """Whether the actions of a parent's own foreign keys can set off that of `link`."""
    for key in parents_keys:
        rewrites = key.on_update or key.on_delete == "set null"
        if link.on_update and rewrites and set(key.columns) & set(link.parent_columns):
            return True
        if link.on_delete and key.on_delete == "cascade":
            return True
    return False


def relaying_ancestors(store: Store, view: View, table_id: str) -> set[str]:
    """By the present schemas. They include the table itself if it is in a cycle."""

    def keys(id_: str) -> tuple[ForeignKey, ...]:
        table = view.tables.get(id_)
        return store.schema(id_, table.schema_version).foreign_keys if table else ()

    found, pending = set(), [table_id]
    while pending:
        for link in keys(pending.pop()):
            if link.parent not in found and passes_on(keys(link.parent), link):
                found.add(link.parent)
                pending.append(link.parent)
    return found


def windows(staged: Staged, *, copying: bool) -> dict[str, Window]:
    """The table's own first. Empty if none of its cascades counts."""
    replicator, subject = staged.replicator, staged.table_id
    own = _window(staged, staged.last)
    if not own.cascades:
        return {}
    last = max(cascade.sequence for cascade in own.cascades)
    found, pending = {subject: own}, [subject]
    while pending:
        child_id = pending.pop()
        child = found[child_id]
        numbers = {cascade.sequence for cascade in child.cascades}
        child.relayed = []
        for link in child.foreign_keys:
            if link.parent == child_id:
                child.relayed += [link] if passes_on(child.foreign_keys, link) else []
                continue
            # Not from where the child stands: if it has been idle, that is long pruned.
            beside = Staged.between(replicator, link.parent, min(numbers) - 1, staged.through)
            if (first := _first_relay(beside, link, numbers)) is None:
                continue
            child.relayed.append(link)
            if copying and link.parent == subject:
                raise underivable("it went round a cycle of tables while one was being read")
            known = found.get(link.parent)
            if known is None or first <= (known.staged.truncated_at or known.staged.after):
                found[link.parent] = _since_before(beside, first, last)
                pending.append(link.parent)
    return found


def _first_relay(parent: Staged, link: ForeignKey, numbers: set[int]) -> int | None:
    replicator = parent.replicator
    # From the store, since `Staged` omits what a truncate has wiped, and children outlive that.
    for file in replicator.store.staged(parent.table_id, parent.after, parent.through)[0]:
        keys = replicator.store.schema(parent.table_id, file.schema_version).foreign_keys
        if file.cascades and passes_on(keys, link):
            theirs = replicator.staging.read(file.path, file.format)["_sequence_num"].to_pylist()
            if shared := numbers.intersection(theirs):
                return min(shared)
    return None


def _since_before(beside: Staged, first: int, last: int) -> Window:
    replicator, table_id = beside.replicator, beside.table_id
    start = replicator.store.landed_before(table_id, first)
    if start is None or replicator.store.interrupted(table_id, start.through, last):
        name = replicator.store.view().tables[table_id].full_name
        raise underivable(f"it went through {name}, whose rows at that moment are not held")
    window = _window(Staged.between(replicator, table_id, start.through, beside.through), last)
    if window.staged.truncated_at is not None:
        raise underivable("it went through a table that has been truncated")
    window.start = start
    return window


def _window(staged: Staged, last: int) -> Window:
    replicator = staged.replicator
    files = [file for file in staged.cascades if file.first_sequence <= last]
    require_room(sum(file.cascades for file in files))
    window = Window(staged, [])
    for file in files:
        schema = replicator.store.schema(staged.table_id, file.schema_version)
        rows = replicator.staging.read(file.path, file.format)
        pairs = zip(
            rows["_sequence_num"].to_pylist(), rows["_transaction_id"].to_pylist(), strict=True
        )
        rows = rows.filter(
            [
                (staged.truncated_at or 0) < sequence <= last
                and not staged.beyond.holds(transaction)
                for sequence, transaction in pairs
            ]
        )
        used = set(rows["_foreign_key"].to_pylist() if "_foreign_key" in rows.column_names else ())
        for key in schema.foreign_keys:
            if key.name in used:
                require_comparable(schema, key)
        cascades = cascades_in(rows, schema)
        if cascades and window.cascades and window.foreign_keys != schema.foreign_keys:
            raise underivable("the foreign keys were altered meanwhile")
        if cascades:
            window.foreign_keys = schema.foreign_keys
            window.cascades += cascades
    return window


def require_comparable(schema: Schema, key: ForeignKey) -> None:
    """A hash is equal just for the same value, which is all that a key with no collation asks."""
    columns = {column.id: column for column in schema.columns}
    for id_, collation in zip(key.columns, key.collations, strict=True):
        column = columns.get(id_)
        if column is None or (column.treatment and (collation or column.mask != "hash")):
            raise underivable("a column of its foreign key is masked, cast or not replicated")
    rewrites = key.on_update or key.on_delete == "set null"
    if rewrites and ROW_KEY.id in schema.key and set(key.columns) & set(schema.in_source.key):
        raise underivable("it may have changed a key that only `_row_key` stands for")
