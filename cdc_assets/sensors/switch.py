"""A sensor's switch, and the agreement between it and the stored pause."""

from dagster import SensorEvaluationContext
from dagster._core.definitions.run_request import InstigatorType
from dagster._core.scheduler.instigation import InstigatorState, InstigatorStatus

from cdc_assets.state.store import Store

_AGREED = {False: "running", True: "paused"}
_SWITCHING = "switching"


class Switch:
    def __init__(self, context: SensorEvaluationContext, sensor_name: str) -> None:
        self._instance = context.instance
        origin = context.code_location_origin
        self._state: InstigatorState | None = None
        for state in self._instance.all_instigator_state(instigator_type=InstigatorType.SENSOR):
            here = origin is None or state.selector.location_name == origin.location_name
            if here and state.name == sensor_name:
                self._state = state

    @property
    def exists(self) -> bool:
        return self._state is not None

    @property
    def is_on(self) -> bool:
        return self._state is None or self._state.is_running

    @property
    def started_at(self) -> float | None:
        """When a user last switched it on. `turn` does not count."""
        data = self._state.instigator_data if self._state else None
        return getattr(data, "last_sensor_start_timestamp", None)

    def turn(self, *, on: bool) -> None:
        """Does nothing until the daemon has first seen the sensor."""
        if self._state and self.is_on != on:
            status = InstigatorStatus.RUNNING if on else InstigatorStatus.STOPPED
            self._state = self._instance.update_instigator_state(self._state.with_status(status))


def keep_in_step(switch: Switch, store: Store, cursor: str | None) -> str:
    """Whichever has changed since they last agreed moves the other. Returns the next cursor."""
    paused = store.is_paused()
    if switch.is_on != paused:
        return _AGREED[paused]
    switching = f"{_SWITCHING} {switch.started_at}"
    # The user may switch it on again before a tick has seen it off.
    overruled = paused and (cursor or "").startswith(f"{_SWITCHING} ") and cursor != switching
    if overruled or (cursor or _AGREED[False]) == _AGREED[paused]:
        store.set_paused(not paused)
        return _AGREED[not paused]
    if not switch.exists:
        return _SWITCHING
    switch.turn(on=not paused)
    # While a sensor is on, the daemon may write an older state over ours. That must not pass for
    # the user's doing.
    return switching if paused else _AGREED[False]
