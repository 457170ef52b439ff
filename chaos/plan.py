"""Which faults come in which order."""

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple, get_args

from cdc_assets.model.crash_points import CrashPoint

MID_WRITE = "mid_write"
"""Only a target with a server passes it."""
POINTS: tuple[str, ...] = tuple(point for point in get_args(CrashPoint) if point != MID_WRITE)
CAPTURE_POINTS = ("after_read", "before_acknowledge")
COPY_POINTS = ("after_chunk", "before_publish")
WRITE_POINTS = ("before_write", "after_write")
SPARK_POINTS = tuple(point for point in POINTS if point not in CAPTURE_POINTS)


class Fault(NamedTuple):
    kind: str
    point: str | None = None
    """None for a random moment."""

    def __str__(self) -> str:
        return f"{self.kind}@{self.point}" if self.point else self.kind


def _at(kind: str, points: Sequence[str | None]) -> list[Fault]:
    return [Fault(kind, point) for point in points]


TARGET_FAULTS = [
    *_at("target-connection", (None, MID_WRITE)),
    Fault("target-answer"),
    *(Fault(kind, MID_WRITE) for kind in ("target-server", "python", "freeze")),
]
"""Those that need a target with a server."""
FAULTS = {
    str(fault): fault
    for kind in ("python", "jvm", "database", "connection", "freeze")
    for fault in (*_at(kind, (None, *POINTS)), Fault("rival"), *TARGET_FAULTS)
}


def rounds(rng: random.Random, only: Sequence[Fault] = ()) -> Iterator[list[Fault]]:
    """The replicator must recover after each. Twelve hold every kind and every crash point.

    A round has one fault that costs a Spark, and fills the wait for the next with cheap ones.
    """
    if only:
        yield []
        yield from ([fault] for fault in _deck(rng, only))
    restarts = _deck(rng, _at("python", (None, *CAPTURE_POINTS)))
    outages = _deck(
        rng,
        _at("database", (None, *CAPTURE_POINTS)) + _at("connection", (None, None, "after_read")),
    )
    preludes = _deck(rng, _at("database", SPARK_POINTS) + _at("connection", COPY_POINTS))
    jvm_kills = _deck(rng, _at("jvm", POINTS))
    yield [next(restarts), Fault("connection"), Fault("database")]
    while True:
        costly = _at("python", (None, *SPARK_POINTS)) + _at("freeze", (None, "before_write"))
        costly += [Fault("jvm"), next(jvm_kills)]
        for number, fault in enumerate(rng.sample(costly, len(costly))):
            faults = [fault] if number % 4 == 0 else [next(preludes), fault]
            if fault.kind == "freeze":
                # Kills the successor, so that the writer which lost the lease must take it again.
                faults.append(Fault("python"))
            elif fault.kind == "python":
                faults += [next(restarts) for _ in range(rng.choice((1, 2)))]
            faults += [next(outages) for _ in range(rng.choice((3, 4)))]
            yield [*faults, Fault("rival")] if number % 4 == 1 else faults


def with_target_faults(rng: random.Random, plan: Iterator[list[Fault]]) -> Iterator[list[Fault]]:
    """Between the rounds of the plan. Each two hold every such fault."""
    deck = _deck(rng, TARGET_FAULTS)
    for faults in plan:
        yield faults
        yield [next(deck) for _ in TARGET_FAULTS[::2]]


def _deck(rng: random.Random, faults: Sequence[Fault]) -> Iterator[Fault]:
    """Each once, before any comes again."""
    while True:
        yield from rng.sample(faults, len(faults))
