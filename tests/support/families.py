"""Tables joined by every shape of foreign key, and random changes to them, in portable SQL."""

from dataclasses import dataclass

from cdc_assets.model.schema import ForeignKey

CASCADE, NULLIFY = "cascade", "set null"


@dataclass(frozen=True)
class Table:
    names: tuple[str, ...]
    """Of its columns, which are all integers. A column's id is its position."""
    key: tuple[int, ...]
    foreign_keys: tuple[ForeignKey, ...]

    def listed(self, columns):
        return ", ".join(self.names[column] for column in columns)


def _table(names, key, *links):
    keys = tuple(
        ForeignKey(f"to_{parent}", columns, parent, tuple(range(len(columns))), *actions, plain)
        for columns, parent, *actions in links
        for plain in [(None,) * len(columns)]
    )
    return Table(tuple(names.split()), tuple(range(key)), keys)


TABLES = {
    "root": _table("id v", 1),
    "middle": _table("id root v", 1, ((1,), "root", CASCADE, CASCADE)),
    "diamond": _table(
        "id middle root v", 1, ((1,), "middle", CASCADE, CASCADE), ((2,), "root", NULLIFY, NULLIFY)
    ),
    "part": _table("root n v", 2, ((0,), "root", CASCADE, CASCADE)),
    "piece": _table("id root n v", 1, ((1, 2), "part", CASCADE, CASCADE)),
    "keyless": _table(
        "middle diamond", 0, ((0,), "middle", NULLIFY, CASCADE), ((1,), "diamond", CASCADE, CASCADE)
    ),
    "tree": _table(
        "id up root v", 1, ((1,), "tree", CASCADE, None), ((2,), "root", CASCADE, CASCADE)
    ),
    "staff": _table(
        "id boss middle v", 1, ((1,), "staff", NULLIFY, None), ((2,), "middle", CASCADE, NULLIFY)
    ),
    "hen": _table(
        "id egg root v", 1, ((1,), "egg", CASCADE, None), ((2,), "root", CASCADE, CASCADE)
    ),
    "egg": _table("id hen v", 1, ((1,), "hen", CASCADE, None)),
}


def definition(name):
    table = TABLES[name]
    parts = [f"{column} int" for column in table.names]
    parts += [f"PRIMARY KEY ({table.listed(table.key)})"] if table.key else []
    for key in table.foreign_keys:
        parts.append(
            f"FOREIGN KEY ({table.listed(key.columns)})"
            f" REFERENCES {key.parent} ({TABLES[key.parent].listed(key.parent_columns)})"
            f" ON DELETE {key.on_delete or 'restrict'} ON UPDATE {key.on_update or 'restrict'}"
        )
    return f"CREATE TABLE {name} ({', '.join(parts)})"


def random_change(random, rows_of, names, *, span=12, deletes=0.15, moves=0.1):
    """A table's name, one of its rows or None, and what that becomes. It may break a constraint.

    Values come from so small a `span` that they are often used again.
    """
    name = random.choice(names)
    table, rows = TABLES[name], rows_of(name)
    fresh = [random.randrange(span) for _ in table.names]
    for key in table.foreign_keys:
        parents = rows_of(key.parent)
        parent = random.choice(parents) if parents and random.random() < 0.85 else None
        for column, referred in zip(key.columns, key.parent_columns, strict=True):
            fresh[column] = parent[referred] if parent else -1 if column in table.key else None
    if not rows or random.random() < 0.5:
        return name, None, tuple(fresh)
    row = random.choice(rows)
    if random.random() < 2 * deletes:
        return name, row, None
    chances = [2 * moves if column in table.key else 0.5 for column in range(len(row))]
    choices = zip(row, fresh, chances, strict=True)
    return name, row, tuple(new if random.random() < p else old for old, new, p in choices)


def statement(name, before, after, *, same, mark):
    """SQL and values for a change, in a dialect's null-safe equality and placeholder."""
    names = TABLES[name].names
    if before is None:
        return f"INSERT INTO {name} VALUES ({', '.join([mark] * len(names))})", after
    where = " AND ".join(f"{column} {same} {mark}" for column in names)
    if after is None:
        return f"DELETE FROM {name} WHERE {where}", before
    assignments = ", ".join(f"{column} = {mark}" for column in names)
    return f"UPDATE {name} SET {assignments} WHERE {where}", after + before
