"""A Spanner database as a target."""

from collections.abc import Hashable
from typing import ClassVar

from cdc_assets.model.config import TargetConfig
from cdc_assets.model.schema import Schema
from cdc_assets.model.target import Atomicity, Replica
from cdc_assets.targets.spanner.config import SpannerConfig
from cdc_assets.targets.spanner.dialect import SpannerDialect
from cdc_assets.targets.spanner.mutations import KeyedTable
from cdc_assets.targets.sql.names import Name, digest
from cdc_assets.targets.sql.table import Table
from cdc_assets.targets.sql.target import SqlTarget, name_at

_MOST_COPIED_ROWS = 100_000


class SpannerTarget(SqlTarget):
    config_model: ClassVar[type[TargetConfig]] = SpannerConfig
    atomicity: ClassVar[Atomicity] = "rows"
    kind: ClassVar[str] = "spanner"
    caveats = (
        "The Spanner target has run only on Google's emulator, never on Spanner. Run"
        " `cdc-assets verify` after the first sync.",
        "Whole transactions are not promised. A copy or a batch that is too large for one of"
        " Spanner's commits shows in parts, and a reader may then miss rows. It still lands once.",
        "Spanner orders a table by its primary key, so `cluster_by` and `partition_by` do nothing.",
    )
    dialect: SpannerDialect

    def __init__(self, config: TargetConfig) -> None:
        assert isinstance(config, SpannerConfig)
        super().__init__(SpannerDialect(config))

    def aside(self, location: str, table_id: str) -> str:
        """To leave its schema a table must be copied. One that is large or indexed stays there."""
        away, name = super().aside(location, table_id), name_at(location)
        if away == location:
            return away
        with self.dialect.session() as session:
            if not session.describe(name):
                return away
            if not (session.budget(name).indexes or session.has_more_rows(name, _MOST_COPIED_ROWS)):
                return away
        table = self.dialect.naming.fit(f"dropped_{name.table}", f"_{digest(table_id)}")
        return self.location(Name(name.schema, table))

    def layout(self, schema: Schema) -> Hashable:
        return KeyedTable(self.dialect, Name("", ""), schema).layout

    def table_of(self, replica: Replica) -> Table:
        return KeyedTable(self.dialect, name_at(replica.location), replica.schema, replica.strict)
