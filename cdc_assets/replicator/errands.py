"""Asks for work that only the lease holder may do, and waits for it."""

import time
import uuid
from functools import reduce

from cdc_assets.model.errors import CdcError, stopped
from cdc_assets.model.schema import Json
from cdc_assets.replicator.project import Replicator
from cdc_assets.replicator.run import Run, Until, stop_runs
from cdc_assets.spark.engine import Engine
from cdc_assets.state.errands import ask, errands
from cdc_assets.state.lease import is_live
from cdc_assets.state.store import Store

_POLL_SECONDS = 0.1


def perform(
    replicator: Replicator,
    engine: Engine,
    kind: str,
    arguments: Json = None,
    *,
    label: str | None = None,
    everywhere: bool = False,
) -> Json:
    """The errand's outcome. This process is the writer meanwhile, unless another one is.

    `everywhere` has it done for each target, and adds up the outcomes' counts and lists.
    """
    stores = [each.store for each in (replicator.each_target if everywhere else [replicator])]
    id_ = _ask_each(stores, kind, arguments)
    run = Run(replicator, engine, Until(errand=id_), label=label).start()
    try:
        run.wait()
    finally:
        stop_runs([run], engine)
    done = [errand for store in stores for errand in errands(store, id=id_) if errand.finished_at]
    for errand in done:
        if errand.error:
            raise CdcError.of(errand.error)
    if len(done) < len(stores):
        raise CdcError.of(run.error) if run.error else stopped()
    outcomes = (errand.outcome for errand in done)
    return reduce(lambda one, other: {key: one[key] + other[key] for key in one}, outcomes)


def pause(replicator: Replicator) -> None:
    """Returns once no replica is being written any more."""
    store = replicator.store
    store.set_paused(True)
    holder = store.holder()
    if not (holder and is_live(holder)):
        return
    stores = [each.store for each in replicator.each_target]
    id_ = _ask_each(stores, "settle", None)
    # A later holder sees the pause before it writes anything.
    while (now := store.holder()) and is_live(now) and now.epoch == holder.epoch:
        if not any(errands(each, id=id_, finished_at=None) for each in stores):
            return
        time.sleep(_POLL_SECONDS)


def _ask_each(stores: list[Store], kind: str, arguments: Json) -> str:
    id_ = uuid.uuid4().hex
    for store in stores:
        ask(store, kind, arguments, id_)
    return id_
