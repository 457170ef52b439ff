"""A Redshift database as a target. Each step of each table is one transaction."""

from typing import ClassVar

from cdc_assets.machine.stores import Stores
from cdc_assets.model.config import TargetConfig
from cdc_assets.targets.redshift.config import RedshiftConfig
from cdc_assets.targets.redshift.dialect import RedshiftDialect
from cdc_assets.targets.sql.target import SqlTarget


class RedshiftTarget(SqlTarget):
    config_model: ClassVar[type[TargetConfig]] = RedshiftConfig
    kind: ClassVar[str] = "redshift"
    caveats = (
        "The Redshift target has run only against a stand-in that is built on PostgreSQL, and never"
        " against Redshift. Run `cdc-assets verify` after the first sync.",
    )

    def __init__(self, config: TargetConfig) -> None:
        assert isinstance(config, RedshiftConfig)
        self._redshift = RedshiftDialect(config)
        super().__init__(self._redshift)

    def use_stores(self, stores: Stores) -> None:
        self._redshift.stores = stores
