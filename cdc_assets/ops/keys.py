"""A table's names in Dagster. Each depends on that table's name alone, so it never shifts."""

import hashlib
import re
import unicodedata
from dataclasses import dataclass

from dagster import AssetKey

from cdc_assets.model.config import TARGET_NAME

_PLAIN = re.compile(r"[A-Za-z0-9_]+")
_DIGESTED = re.compile(r".*_x[0-9a-f]{8}")


@dataclass(frozen=True)
class Keys:
    replicator: str
    schema: str
    table: str
    target: str = TARGET_NAME

    @property
    def source(self) -> AssetKey:
        return self._key("source")

    @property
    def snapshot(self) -> AssetKey:
        return self._key("snapshot")

    @property
    def replica(self) -> AssetKey:
        return self._key(self.target)

    @property
    def partition(self) -> str:
        return ".".join(self._parts)

    def _key(self, stage: str) -> AssetKey:
        return AssetKey([self.replicator, stage, *self._parts])

    @property
    def _parts(self) -> tuple[str, str]:
        # Dagster names outputs by joining a key with `__`, which must tell a__b.c from a.b__c.
        ambiguous = "__" in self.schema or self.schema.endswith("_")
        return _digested(self.schema) if ambiguous else _part(self.schema), _part(self.table)


def _part(name: str) -> str:
    return name if _PLAIN.fullmatch(name) and not _DIGESTED.fullmatch(name) else _digested(name)


def _digested(name: str) -> str:
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    legible = "_".join(re.findall(r"[A-Za-z0-9]+", letters))
    return f"{legible}_x{hashlib.sha256(name.encode()).hexdigest()[:8]}"
