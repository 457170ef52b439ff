"""A BigQuery project as a target."""

from typing import ClassVar

from cdc_assets.model.config import TargetConfig
from cdc_assets.targets.bigquery.config import BigQueryConfig
from cdc_assets.targets.bigquery.dialect import BigQueryDialect
from cdc_assets.targets.sql.target import SqlTarget


class BigQueryTarget(SqlTarget):
    config_model: ClassVar[type[TargetConfig]] = BigQueryConfig
    kind: ClassVar[str] = "bigquery"
    caveats = (
        "The BigQuery target has run only on an emulator, never on BigQuery. Run"
        " `cdc-assets verify` after the first sync.",
        "BigQuery partitions by the first date or time in `partition_by`, and clusters by up to"
        " four other columns that are neither FLOAT64 nor BYTES. The rest are left out.",
        "BigQuery bills each merge for the bytes that it scans. A longer `batch.interval` makes"
        " fewer merges.",
    )

    def __init__(self, config: TargetConfig) -> None:
        assert isinstance(config, BigQueryConfig)
        super().__init__(BigQueryDialect(config))
