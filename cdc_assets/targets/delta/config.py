"""The keys of a Delta target."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from cdc_assets.machine.stores import split
from cdc_assets.model.config import Section, TargetConfig
from cdc_assets.model.config_values import resolve_place

# These change neither what a version holds, nor the step numbers, nor the table's protocol.
_HARMLESS = (
    "delta.autoOptimize.autoCompact",
    "delta.autoOptimize.optimizeWrite",
    "delta.checkpoint.writeStatsAsJson",
    "delta.checkpoint.writeStatsAsStruct",
    "delta.checkpointInterval",
    "delta.dataSkippingNumIndexedCols",
    "delta.deletedFileRetentionDuration",
    "delta.logRetentionDuration",
)
MAPPING = "delta.columnMapping.mode"
_SWITCHES = {
    "deletion_vectors": "delta.enableDeletionVectors",
    "change_data_feed": "delta.enableChangeDataFeed",
}
# Delta would otherwise forget versions by their age, which a cut or an idle table may exceed.
_OURS = {"delta.enableExpiredLogCleanup": "false"}
_RESERVED = ("location", "provider", "owner", "external", "path", "comment")


def _text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, int | float) else value


class DeltaOptions(Section):
    deletion_vectors: bool = True
    column_mapping: bool = False
    change_data_feed: bool = False
    properties: dict[str, Annotated[str, BeforeValidator(_text)]] = Field(default_factory=dict)

    @field_validator("properties")
    @classmethod
    def _only_harmless(cls, properties: dict[str, str]) -> dict[str, str]:
        for name in properties:
            for key, switch in (_SWITCHES | {"column_mapping": MAPPING}).items():
                if name.lower() == switch.lower():
                    raise ValueError(f"set `delta.{key}` instead of the property {name}")
            if name.lower() in _RESERVED:
                raise ValueError(f"Spark reserves the property {name}")
            if name.lower().startswith("delta.") and name not in _HARMLESS:
                raise ValueError(
                    f"{name} cannot be set, since exact replicas rest on Delta's properties;"
                    f" those that can are {', '.join(_HARMLESS)}"
                )
        return properties

    def table_properties(self, *, new: bool) -> dict[str, str]:
        """A default is only for a new table, so that it undoes nobody's ALTER TABLE."""
        switches = {
            name: _text(getattr(self, key))
            for key, name in _SWITCHES.items()
            if key in self.model_fields_set or (new and getattr(self, key))
        }
        # It is never taken away, which Delta does by rewriting the table in a commit of its own.
        mapping = {MAPPING: "name"} if self.column_mapping else {}
        return self.properties | switches | mapping | _OURS


class DeltaConfig(TargetConfig):
    catalog: str | None = None
    delta: DeltaOptions = DeltaOptions()

    @field_validator("url", mode="before")
    @classmethod
    def _absolute(cls, url: Any, info: ValidationInfo) -> str:
        place = resolve_place(url, info)
        return (
            "{}://{}/{}".format(*split(place)).rstrip("/") if isinstance(place, str) else str(place)
        )

    @field_validator("catalog")
    @classmethod
    def _plain_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Za-z0-9_]+(\.[A-Za-z0-9_]+)?", name):
            raise ValueError("expected DATABASE, CATALOGUE or CATALOGUE.DATABASE, such as lake")
        return name
