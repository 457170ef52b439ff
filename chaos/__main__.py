"""`./dev chaos`. Exits with 0 if every trial passed, 1 if one failed, and 130 if interrupted."""

import argparse
import json
import logging
import math
import signal
import sys
from typing import get_args

from chaos.database import Kind
from chaos.plan import FAULTS, TARGET_FAULTS
from chaos.plants import PLANTS
from chaos.product import Setup
from chaos.report import Report, as_text
from chaos.targets import TargetKind
from chaos.trial import Trial

_DEFAULT_FAULTS = 80


def trials(arguments: list[str]) -> tuple[list[Trial], bool]:
    """Those that the command line asks for, and whether it asks for JSON."""
    parser = argparse.ArgumentParser("./dev chaos", description=sys.modules["chaos"].__doc__)
    add = parser.add_argument
    add("--seed", type=int, required=True, help="chooses the transactions, DDL and faults")
    add("--source", choices=get_args(Kind), help="default: postgres, then mysql")
    add("--target", choices=get_args(TargetKind), default="delta", help="default: delta")
    add("--faults", type=int, help=f"hits on each source (default: {_DEFAULT_FAULTS})")
    add("--minutes", type=float, help="strike no more after this long on each source")
    add("--plant", choices=PLANTS, help="patch this bug in; the run should then fail")
    add("--only", choices=FAULTS, nargs="+", default=[], metavar="FAULT", help="as in the summary")
    add("--always-spark", action="store_true", help="leave the simple work to Spark too")
    add("--remote", metavar="URL", help="use this Spark Connect server, and strike no JVM")
    add("--json", action="store_true", help="print the summary as JSON")
    given = parser.parse_args(arguments)
    if sys.platform != "linux":
        parser.error("it finds processes in /proc, and so needs Linux")
    if any(limit is not None and not limit > 0 for limit in (given.faults, given.minutes)):
        parser.error("--faults and --minutes must be above 0")
    if given.plant == "early-ack" and given.source not in (None, "postgres"):
        parser.error("only PostgreSQL takes acknowledgements")
    faults = given.faults or (math.inf if given.minutes else _DEFAULT_FAULTS)
    only = [FAULTS[name] for name in given.only]
    if given.target == "delta" and set(only) & set(TARGET_FAULTS):
        parser.error("that fault needs --target postgres or kafka")
    if given.remote and any(fault.kind == "jvm" for fault in only):
        parser.error("with --remote there is no JVM to strike")
    setup = Setup(given.plant, given.always_spark, given.remote)
    sources: list[Kind] = [given.source] if given.source else ["postgres", "mysql"]
    minutes = given.minutes or math.inf
    return [
        Trial(source, given.seed, faults, minutes, only, given.target, setup) for source in sources
    ], given.json


def _interrupt(*_: object) -> None:
    # Only once, so that a second signal cannot cut the clearing up short.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def main() -> int:
    planned, as_json = trials(sys.argv[1:])
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("chaos").setLevel(logging.INFO)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _interrupt)
    reports: list[Report] = []
    for trial in planned:
        reports.append(trial.run())
        if reports[-1].outcome != "passed":
            break
    print(json.dumps({"trials": [vars(r) for r in reports]}) if as_json else as_text(reports))
    return {"passed": 0, "failed": 1, "interrupted": 130}[reports[-1].outcome]


if __name__ == "__main__":
    sys.exit(main())
