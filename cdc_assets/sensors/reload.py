"""Has the code location load its definitions again."""

import logging
import threading
import time

from dagster import SensorEvaluationContext
from dagster._core.remote_origin import GrpcServerCodeLocationOrigin

_RELOAD_SECONDS = 120

_logger = logging.getLogger(__name__)
# A reload that works ends this process. Until then, every sensor here would ask for another.
_asked_at: dict[str, float] = {}


def reload_location(context: SensorEvaluationContext) -> None:
    """Asks the code server that runs this tick. The UI and the daemon watch it, and follow."""
    origin, now = context.code_location_origin, time.monotonic()
    if (
        origin is None
        or now < _asked_at.get(origin.location_name, -_RELOAD_SECONDS) + _RELOAD_SECONDS
    ):
        return
    _asked_at[origin.location_name] = now
    if isinstance(origin, GrpcServerCodeLocationOrigin):
        context.log.info("The definitions have changed, so the code location is being reloaded.")
        # The reload stops the server that this tick must still answer through.
        threading.Thread(target=_reload, args=(origin,), name="reload", daemon=True).start()
    else:
        context.log.warning("The definitions have changed. Reload the code location to see them.")


def _reload(origin: GrpcServerCodeLocationOrigin) -> None:
    try:
        origin.create_client().reload_code(timeout=_RELOAD_SECONDS)
    except Exception:
        _logger.warning(
            "The definitions have changed, but %s did not reload. Restart its server, or run it "
            "with `dagster code-server start`, which can reload.",
            origin.location_name,
        )
