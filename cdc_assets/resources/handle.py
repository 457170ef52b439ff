"""How a definition refers to its replicator without holding a connection or a secret."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dagster import Failure

from cdc_assets.model.errors import CdcError
from cdc_assets.replicator.project import Project, Replicator

REPLICATOR_TAG = "cdc_assets/replicator"


@dataclass(frozen=True)
class Handle:
    config: Path
    name: str

    @property
    def spark_key(self) -> str:
        return f"{self.name}_spark"

    @property
    def tags(self) -> dict[str, str]:
        return {REPLICATOR_TAG: self.name}

    @contextmanager
    def open(self, *, connect: bool = True) -> Iterator[Replicator]:
        """Reads the file anew, so an edit or a rotated password needs no reload."""
        with as_failure():
            project = Project.load(self.config, connect=connect)
            try:
                yield project.replicator(self.name)
            finally:
                project.database.close()


@contextmanager
def as_failure() -> Iterator[None]:
    """Dagster shows a Failure's own words, and buries any other error's under its wrapper."""
    try:
        yield
    except CdcError as error:
        raise Failure(str(error), {"code": error.problem.code}) from None
