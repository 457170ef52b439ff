"""Tables as the server defines them now, read with no more than SELECT."""

from cdc_assets.sources.mysql.catalogue.comparison import carry_over, same_rows
from cdc_assets.sources.mysql.catalogue.definitions import read_definitions
from cdc_assets.sources.mysql.catalogue.programs import side_effects
from cdc_assets.sources.mysql.catalogue.tables import (
    SYSTEM_DATABASES,
    await_ddl,
    folds_names,
    list_tables,
)

__all__ = [
    "SYSTEM_DATABASES",
    "await_ddl",
    "carry_over",
    "folds_names",
    "list_tables",
    "read_definitions",
    "same_rows",
    "side_effects",
]
