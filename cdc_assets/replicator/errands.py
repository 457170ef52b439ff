"""Asks for work that only the lease holder may do, and waits for it."""

import time

from cdc_assets.model.errors import CdcError, stopped
from cdc_assets.model.schema import Json
from cdc_assets.replicator.project import Replicator
from cdc_assets.replicator.run import Run, Until, stop_runs
from cdc_assets.spark.engine import Engine
from cdc_assets.state.errands import ask, errands
from cdc_assets.state.lease import is_live

_POLL_SECONDS = 0.1


def perform(
    replicator: Replicator,
    engine: Engine,
    kind: str,
    arguments: Json = None,
    *,
    label: str | None = None,
) -> Json:
    """The errand's outcome. This process is the writer meanwhile, unless another one is."""
    store = replicator.store
    id_ = ask(store, kind, arguments)
    run = Run(replicator, engine, Until(errand=id_), label=label).start()
    try:
        run.wait()
    finally:
        stop_runs([run], engine)
    for errand in errands(store, id=id_):
        if errand.error:
            raise CdcError.of(errand.error)
        if errand.finished_at:
            return errand.outcome
    raise CdcError.of(run.error) if run.error else stopped()


def pause(replicator: Replicator) -> None:
    """Returns once no replica is being written any more."""
    store = replicator.store
    store.set_paused(True)
    holder = store.holder()
    if not (holder and is_live(holder)):
        return
    id_ = ask(store, "settle")
    # A later holder sees the pause before it writes anything.
    while (now := store.holder()) and is_live(now) and now.epoch == holder.epoch:
        if not errands(store, id=id_, finished_at=None):
            return
        time.sleep(_POLL_SECONDS)
