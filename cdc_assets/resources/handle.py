"""How a definition refers to its replicator without holding a connection or a secret."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dagster import Failure

from cdc_assets.model.errors import CdcError
from cdc_assets.replicator.project import Project, Replicator

REPLICATOR_TAG = "cdc_assets/replicator"
REASON_TAG = "cdc_assets/reason"
"""Why a sensor has started the run."""
JOBS = ("replicate", "microbatch", "verify", "maintain")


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

    def job(self, kind: str) -> str:
        return f"{self.name}_{kind}"

    @contextmanager
    def open(self, *, connect: bool = True) -> Iterator[Replicator]:
        """Reads the file anew, so an edit or a rotated password needs no reload."""
        with as_failure():
            project = Project.load(self.config, connect=connect)
            try:
                yield project.replicator(self.name)
            finally:
                project.database.close()


def deletion(replicator: Replicator) -> CdcError | None:
    """If it was deleted, which leaves only its lease. Any write would then make it anew."""
    # In this order, since both rows are made together.
    if replicator.store.holder() is None or replicator.store.view().replicator.incarnation:
        return None
    name = replicator.name
    return CdcError(
        "deleted",
        f"{name} was deleted.",
        f"Remove it from the configuration file, or launch {name}_replicate to make it anew.",
    )


def refuse_deleted(replicator: Replicator) -> None:
    if error := deletion(replicator):
        raise error


@contextmanager
def as_failure() -> Iterator[None]:
    """Dagster shows a Failure's own words, and buries any other error's under its wrapper."""
    try:
        yield
    except CdcError as error:
        raise Failure(str(error), {"code": error.problem.code}) from None
