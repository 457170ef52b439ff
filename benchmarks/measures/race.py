"""Us and the peers in turn, each with its own replica of one table."""

import traceback
from collections.abc import Callable

from benchmarks.lab import Lab, say, shared
from benchmarks.ours import Ours
from benchmarks.rig import Figures, Rig, Route, prefixed
from benchmarks.workload import BACKLOG, TABLE

WARM_UP_SECONDS = 20
_LAG_SECONDS = 60


class Race:
    def __init__(self, lab: Lab, rig: Rig, *, jdbc: bool) -> None:
        self._lab, self._rig = lab, rig
        self.ours = rig.ours()
        self._routes: dict[str, Route] = {"ours": self.ours}
        if lab.peers:
            from benchmarks import debezium

            debezium.prepare()
            peers = {"debezium": debezium.DebeziumRoute}
            for name, peer in (peers | ({"jdbc": debezium.JdbcRoute} if jdbc else {})).items():
                (rig.folder / name).mkdir()
                self._routes[name] = peer(rig.source.url, TABLE, rig.folder / name)

    def copy(self) -> Figures:
        figures = self._in_turn("copy", self._rig.catch_up)
        self._routes.pop("jdbc", None)
        return figures

    def backlog(self) -> Figures:
        say("writing the backlog")
        self._rig.workload.write(self._lab.scaled(BACKLOG))
        return self._in_turn("backlog", self._rig.catch_up)

    def lag(self) -> Figures:
        seconds = self._lab.shortened(WARM_UP_SECONDS, 2), self._lab.shortened(_LAG_SECONDS, 5)

        def lag(route: Route) -> Figures:
            return self._rig.lag(route, *seconds, *(["up"] if isinstance(route, Ours) else []))

        return self._in_turn("lag", lag)

    def _in_turn(self, phase: str, measure: Callable[[Route], Figures]) -> Figures:
        """The order alternates between rounds. A peer that fails leaves the race."""
        figures: Figures = {}
        for name, route in list(self._routes.items())[:: 1 if self._lab.number % 2 else -1]:
            try:
                found = measure(route)
            except Exception:
                if route is self.ours:
                    raise
                traceback.print_exc()
                self._lab.failures.append(f"{name} in {phase}")
                del self._routes[name]
            else:
                say(f"{phase}, {name}", found)
                figures |= prefixed(name, found)
        return figures


@shared
def _race(lab: Lab) -> Race:
    return Race(lab, lab.stack.enter_context(lab.orders("race")), jdbc=True)


@shared
def copy(lab: Lab) -> Figures:
    return _race(lab).copy()


def verify(lab: Lab) -> Figures:
    copied = copy(lab)["ours.seconds"]
    return {"copy.seconds": copied, "verify.seconds": _race(lab).ours.run("verify")}


@shared
def backlog(lab: Lab) -> Figures:
    copy(lab)
    return _race(lab).backlog()


def lag(lab: Lab) -> Figures:
    copy(lab)
    return _race(lab).lag()


def backlog_mysql(lab: Lab) -> Figures:
    with lab.mysql_orders("shop") as rig:
        race = Race(lab, rig, jdbc=False)
        return prefixed("copy", race.copy()) | race.backlog()
