"""What stands in a replicator's way, found without changing anything."""

from cdc_assets.model.errors import CdcError, Problem
from cdc_assets.model.source import Assessment
from cdc_assets.replicator.project import Replicator
from cdc_assets.spark.engine import Engine


def assess(replicator: Replicator, engine: Engine) -> Assessment:
    """The problems of source, target and Spark, and every selected table."""
    source = _assess_source(replicator)
    return Assessment([*source.problems, *_assess_ours(replicator, engine)], source.tables)


def obstacles(replicator: Replicator, engine: Engine) -> list[Problem]:
    """Why it cannot start. The source comes first: its answer takes the least time."""
    return list(_assess_source(replicator).problems) or _assess_ours(replicator, engine)


def _assess_source(replicator: Replicator) -> Assessment:
    try:
        return replicator.source.assess(replicator.store.bookmark())
    except CdcError as error:
        return Assessment([error.problem])


def _assess_ours(replicator: Replicator, engine: Engine) -> list[Problem]:
    problems = replicator.target.assess()
    try:
        engine.check()
    except CdcError as error:
        problems.append(error.problem)
    return problems
