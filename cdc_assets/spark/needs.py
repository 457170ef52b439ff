"""What a project asks of a Spark that runs elsewhere."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cdc_assets.machine.places import Place

REFUSED = "cluster_not_ready"
"""The code of the one error that names all that a cluster lacks."""


@dataclass(frozen=True)
class Needs:
    places: Mapping[Place, str] = field(default_factory=dict)
    """What executors read and write, each with its name for a message."""
    libraries: tuple[str, ...] = ("numpy", "pyarrow", "pydantic")
    modules: tuple[str, ...] = ()
    """Shipped code, whose import shows what else it wants."""
    fence: bool = False
    """Whether a target is on S3."""
