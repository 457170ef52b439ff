"""Keeps a Spark catalogue's entries pointing at the replicas. Columns are read from their logs."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from cdc_assets.machine.places import Place
from cdc_assets.model.errors import CdcError
from cdc_assets.spark.failures import explain
from cdc_assets.spark.sql import is_connect, literal, quote
from cdc_assets.targets.delta import log, log_cache
from cdc_assets.targets.delta.folders import writing

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# What was last registered, so that a run with nothing new starts no Spark to find that out.
_NOTE = "_cdc_assets.catalog.json"
_FORMAT = 1
_MAX_NAME = 120

Tables = Mapping[str, tuple[str, str]]
"""The schema and name of the table at each location."""


class Catalogue:
    def __init__(self, root: Place, name: str | None) -> None:
        self._root, self._name = root, name
        self._noted: dict[str, tuple[str, str]] | None = None
        self._checked = False

    def follow(self, tables: Tables, spark: "Callable[[], SparkSession]", *, running: bool) -> None:
        """Once Spark is `running` anyway, the catalogue itself is asked, and not the note."""
        if self._name is None:
            return
        if self._noted is None:
            self._noted = self._read_note()
        if self._noted == tables and (self._checked or not running):
            return
        try:
            taken = self._reconcile(spark(), tables, self._noted)
        except CdcError:
            raise
        except Exception as error:
            raise CdcError(
                "catalog_failed",
                f"Could not update the catalogue {self._name}. {explain(error).problem.message}",
                "Check target.catalog, and the metastore's settings in spark.config.",
            ) from error
        note = {"format": _FORMAT, "catalog": self._name, "tables": tables}
        with writing(self._root):
            (self._root / _NOTE).write(json.dumps(note).encode())
        self._noted, self._checked = dict(tables), not taken
        if taken:
            raise CdcError(
                "catalog_occupied",
                f"The catalogue's {', '.join(taken)} names a table outside this target.",
                "Drop or rename that entry, or choose another target.catalog.",
            )

    def _read_note(self) -> dict[str, tuple[str, str]]:
        try:
            note = json.loads((self._root / _NOTE).read() or b"")
        except ValueError:
            return {}
        if (note["format"], note["catalog"]) != (_FORMAT, self._name):
            return {}
        return {location: (names[0], names[1]) for location, names in note["tables"].items()}

    def _reconcile(self, spark: "SparkSession", tables: Tables, noted: Tables) -> list[str]:
        """Returns the names that others have taken."""
        wanted, former = self._entries(spark, tables), self._entries(spark, noted)
        taken = []
        for entry in sorted(former.keys() | wanted.keys()):
            database, name = entry.rpartition(".")[0], entry.replace("`", "")
            folder = replace(self._root, url=wanted[entry]) if entry in wanted else None
            if folder:
                spark.sql(f"CREATE DATABASE IF NOT EXISTS {database}")
            if (found := _location(spark, entry)) is not None:
                if folder and found == folder.for_spark:
                    continue
                if not found.startswith(f"{self._root.for_spark}/"):
                    taken += [name] if folder else []
                    continue
                # Ours are external tables, so their files stay.
                spark.sql(f"DROP TABLE IF EXISTS {entry}")
            if folder and (head := log.head(folder, None)):
                log_cache.forget_if_replaced(spark, folder, head)
                spark.sql(f"CREATE TABLE {entry} USING delta LOCATION {literal(folder.for_spark)}")
        return taken

    def _entries(self, spark: "SparkSession", tables: Tables) -> dict[str, str]:
        """Each table's quoted name in the catalogue, with its location."""
        assert self._name
        prefix = self._name.split(".")
        by_schema = bool(spark.conf.get(f"spark.sql.catalog.{self._name}", None))
        entries: dict[str, str] = {}
        for location, (schema_name, name) in sorted(tables.items()):
            parts = [_plain(schema_name), _plain(name)]
            if not by_schema:
                parts = [_plain(f"{schema_name}_{name}")]
            while (entry := ".".join(map(quote, [*prefix, *parts]))) in entries:
                parts[-1] = f"{parts[-1][: _MAX_NAME - 9]}_{_digest(location + parts[-1])}"
            entries[entry] = location
        return entries


def _location(spark: "SparkSession", entry: str) -> str | None:
    """From the metastore alone, since DESCRIBE fails once the folder has gone."""
    *catalogue, database, name = entry.replace("`", "").split(".")
    if catalogue not in ([], ["spark_catalog"]):
        if not spark.catalog.tableExists(entry):
            return None
        return str(spark.sql(f"DESCRIBE DETAIL {entry}").collect()[0].location).removeprefix(
            "file:"
        )
    if is_connect(spark):
        if not spark.catalog.databaseExists(quote(database)):
            return None
        rows = spark.sql(f"SHOW TABLE EXTENDED IN {quote(database)} LIKE {literal(name)}").collect()
        for row in (row for row in rows if not row.isTemporary):
            found = re.search(r"^Location: (?:file:(?://)?)?(.*)$", row.information, re.MULTILINE)
            return found[1] if found else ""
        return None
    metastore = spark._jsparkSession.sharedState().externalCatalog()
    if not metastore.tableExists(database.lower(), name):
        return None
    uri = metastore.getTable(database.lower(), name).storage().locationUri()
    if uri.isEmpty():
        return ""
    scheme, authority, path = uri.get().getScheme(), uri.get().getAuthority(), uri.get().getPath()
    return str(path) if scheme in (None, "file") else f"{scheme}://{authority}{path}"


def _plain(name: str) -> str:
    """A metastore takes only these characters, and ignores case."""
    plain = re.sub(r"[^a-z0-9_]", "_", name.lower())
    if plain == name.lower() and len(plain) <= _MAX_NAME:
        return plain
    return f"{plain[: _MAX_NAME - 9]}_{_digest(name)}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
