"""A Snowflake database as a target."""

from typing import ClassVar

from cdc_assets.model.config import TargetConfig
from cdc_assets.targets.snowflake.config import SnowflakeConfig
from cdc_assets.targets.snowflake.dialect import SnowflakeDialect
from cdc_assets.targets.sql.target import SqlTarget


class SnowflakeTarget(SqlTarget):
    config_model: ClassVar[type[TargetConfig]] = SnowflakeConfig
    kind: ClassVar[str] = "snowflake"
    caveats = (
        "The Snowflake target has run only on an emulator, never on Snowflake. Run"
        " `cdc-assets verify` after the first sync.",
        "Snowflake has no partitions, so `partition_by` sets the clustering key, as `cluster_by`"
        " does. A VARIANT column is left out of it.",
    )

    def __init__(self, config: TargetConfig) -> None:
        assert isinstance(config, SnowflakeConfig)
        super().__init__(SnowflakeDialect(config))
