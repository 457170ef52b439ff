"""The code location that `workspace.yaml` names: the replicators of $CDC_CONFIG or ./cdc.yaml."""

from dagster import Definitions, in_process_executor

from cdc_assets.assets.definitions import build_definitions

# This executor serves runs of assets. A location has only one, so `build_definitions` sets none.
defs = Definitions.merge(build_definitions(), Definitions(executor=in_process_executor))
