"""Drops the slot and the publication that we made, and nothing else."""

import logging

from cdc_assets.model.errors import CdcError, TransientError
from cdc_assets.sources.postgres.connection import Connection
from cdc_assets.sources.postgres.origin import Origin
from cdc_assets.sources.postgres.publication import Publication
from cdc_assets.sources.postgres.slot import Claim, Slot

_logger = logging.getLogger(__name__)


def release(connection: Connection, claim: Claim) -> list[str]:
    """A claim with no origin is only a pair of names, which a live replicator may be using."""
    slot, publication = Slot(connection, claim.slot), Publication(connection, claim.publication)
    state = slot.state()
    if claim.origin and not _is_origin(connection, claim.origin, bool(state and state.failover)):
        _logger.warning(
            "The source is not the server on which the slot %s and the publication %s were made, "
            "so it is left alone. Drop them on that server, if it still runs.",
            claim.slot,
            claim.publication,
        )
        return []
    dropped = []
    if state and state.fits:
        try:
            slot.take(evict=claim.origin is not None)
        except TransientError as error:
            raise CdcError.of(error.problem) from None
        if slot.drop(evict=claim.origin is not None):
            dropped.append(f"slot {claim.slot}")
    if publication.token():
        publication.drop()
        dropped.append(f"publication {claim.publication}")
    return dropped


def _is_origin(connection: Connection, ours: Origin, has_failover_slot: bool) -> bool:
    """A promoted standby has taken over our slot, and a restored backup has not."""
    now = Origin.of(connection)
    return now == ours or (now.is_same_database(ours) and has_failover_slot)
