"""Which names are selected. It needs no Arrow, so a probe can ask."""

from cdc_assets.model.config import ReplicatorConfig
from cdc_assets.sources.mysql.catalogue.tables import SYSTEM_DATABASES, folds_names, list_tables
from cdc_assets.sources.mysql.connection import Connection
from cdc_assets.sources.mysql.definition import Name


class Scope:
    def __init__(
        self, connection: Connection, database: str | None, replicator: ReplicatorConfig
    ) -> None:
        self.connection = connection
        self._globs = replicator.tables
        self._ignores_case = folds_names(connection)
        self._database = database and self.spelled((database, ""))[0]
        elsewhere, _, table = (replicator.source.signal_table or "").partition(".")
        self.signal_table = self.spelled((elsewhere, table)) if table else None
        """It is selected in whichever database it is."""

    def spelled(self, name: Name) -> Name:
        """The one spelling of a name that we go by."""
        return (name[0].lower(), name[1].lower()) if self._ignores_case else name

    def selects(self, name: Name) -> bool:
        return name == self.signal_table or (self._covers(name[0]) and self._globs.selects(*name))

    def names(self) -> set[Name]:
        listed = list_tables(self.connection, self._database)
        if self.signal_table and not self._covers(self.signal_table[0]):
            listed += list_tables(self.connection, self.signal_table[0])
        return set(filter(self.selects, map(self.spelled, listed)))

    def _covers(self, database: str) -> bool:
        return database == self._database if self._database else database not in SYSTEM_DATABASES
