"""Judges cuts by the source's ledger, and replicas by its rows. It imports none of the product."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

from chaos import bank
from chaos.database import Database, Row
from chaos.state import Cut, State

_OWN_COLUMNS = {"_sequence_num", "_rescued", "_row_hash"}

Records = list[dict[str, Any]]
Ledger = dict[tuple[int, str, str], set[int]]


class Sighting(NamedTuple):
    """Tables that are said to stand at one commit."""

    title: str
    tables: dict[str, Records]


class Judge:
    """Of Delta tables. The judge of another target reads in its own way."""

    def __init__(self, database: Database, state: State) -> None:
        self.database = database
        self.state = state
        self.checked = 0
        """Not counting cuts that have no table at all, as those before the first copy."""
        self.lacking = 0
        """How many of those lacked a table."""
        self.commits = dict.fromkeys(bank.BRANCHES, 0)
        """The commit of each branch that the last cut stood at."""
        self._last = 0

    def check_cuts(self) -> list[str]:
        """What is wrong with the cuts since the last call."""
        # In this order, so that the ledger has every commit that was seen.
        sightings, ledger, findings = list(self.sightings()), self.ledger(), []
        for title, tables in sightings:
            findings += [f"{title}: {wrong}" for wrong in self._check(tables, ledger)]
            if tables:
                self.checked += 1
                self.lacking += tables.keys() != bank.COLUMNS.keys()
        return findings

    def sightings(self) -> Iterator[Sighting]:
        cuts, locations = self.state.cuts(self._last), self.state.replicas("location")
        for cut in cuts:
            tables = {name: _read(locations[name], at) for name, at in cut.versions.items()}
            self._last = cut.number
            yield Sighting(_title(cut), tables)

    def rows(self, table: str) -> Records:
        return _read(self.state.replicas("location")[table], None)

    def compared(self, table: str, columns: list[str]) -> list[str]:
        """Those of the source's columns that the replica must end with."""
        return columns

    def compare(self) -> list[str]:
        """How the replicas differ from a source that is at rest, in any column."""
        findings = []
        with self.database.session() as sql:
            for table in bank.COLUMNS:
                columns, replica = self.compared(table, sql.columns(table)), self.rows(table)
                found = set(replica[0]) - _OWN_COLUMNS if replica else set(columns)
                if found != set(columns):
                    findings.append(f"{table} ends with columns {sorted(found)}, not {columns}.")
                    continue
                wanted = Counter(sql(f"SELECT {', '.join(columns)} FROM {table}"))
                held = Counter(tuple(row[name] for name in columns) for row in replica)
                if wanted != held:
                    missing, extra = _some(wanted - held), _some(held - wanted)
                    findings.append(f"{table} ends unequal. Missing: {missing}. Extra: {extra}.")
        return findings

    def ledger(self) -> Ledger:
        """The commits after which a branch's rows in a table had a digest."""
        ledger = defaultdict(set)
        with self.database.session() as sql:
            lines = sql(f"SELECT branch, number, {', '.join(bank.COLUMNS)} FROM ledger")
        for branch, number, *digests in lines:
            for table, digest in zip(bank.COLUMNS, digests, strict=True):
                ledger[branch, table, digest].add(number)
        return ledger

    def _check(self, tables: dict[str, Records], ledger: Ledger) -> list[str]:
        wrong = []
        if {"accounts", "vaults"} <= tables.keys():
            total = sum(row["balance"] or 0 for row in tables["accounts"] + tables["vaults"])
            if total != bank.TOTAL:
                wrong.append(f"the balances add up to {total}, not {bank.TOTAL}.")
        for table, rows in tables.items():
            if any(row["branch"] not in bank.BRANCHES for row in rows):
                wrong.append(f"{table} has a row of no branch.")
        for branch in bank.BRANCHES if tables else ():
            commits = {
                table: ledger[branch, table, branch_digest(table, rows, branch)]
                for table, rows in tables.items()
            }
            shared = set.intersection(*commits.values())
            if strange := [table for table, numbers in commits.items() if not numbers]:
                wrong.append(f"no commit left branch {branch} as it is in {', '.join(strange)}.")
            elif not shared:
                wrong.append(f"the tables are at different commits of branch {branch}: {commits}.")
            elif max(shared) < self.commits[branch]:
                wrong.append(f"branch {branch} went back from {self.commits[branch]} to {shared}.")
            else:
                self.commits[branch] = min(n for n in shared if n >= self.commits[branch])
        return wrong


def _read(location: str, version: int | None) -> Records:
    # Only deltalake's query engine honours deletion vectors.
    query = QueryBuilder().register("t", DeltaTable(location, version=version))
    records: Records = pa.table(query.execute("SELECT * FROM t").read_all()).to_pylist()
    return records


def branch_digest(table: str, rows: Records, branch: int) -> str:
    columns = bank.COLUMNS[table]
    return bank.digest(tuple(r[name] for name in columns) for r in rows if r["branch"] == branch)


def _title(cut: Cut) -> str:
    return f"Cut {cut.number} ({', '.join(f'{name} v{at}' for name, at in cut.versions.items())})"


def _some(rows: Counter[Row]) -> str:
    return f"{rows.total()}, such as {next(iter(rows))!r:.100}" if rows else "none"
