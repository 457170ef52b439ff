"""The raw figures of every measure, kept in a folder from one run to the next."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

from benchmarks.goals import GOALS, Goal


@dataclass(frozen=True)
class Round:
    figures: dict[str, float]
    scale: float
    seed: int
    machine: str
    time: str


@dataclass(frozen=True)
class Row:
    goal: Goal
    rounds: list[Round]

    @property
    def values(self) -> list[float]:
        found = (self.goal.value(round_.figures) for round_ in self.rounds)
        return [value for value in found if value is not None]

    @property
    def is_met(self) -> bool:
        return self.goal.is_met(median(self.values))

    @property
    def title(self) -> str:
        scales = sorted({round_.scale for round_ in self.rounds})
        note = f" (scale {', '.join(f'{scale:g}' for scale in scales)})"
        return self.goal.title + ("" if scales in ([], [1]) else note)


class Results:
    def __init__(self, folder: Path, *, append: bool = False) -> None:
        """Without `append`, a measure's first new round replaces those of earlier runs."""
        self._file = folder / "results.json"
        stored = json.loads(self._file.read_text()) if self._file.exists() else {}
        self._rounds = {name: [Round(**r) for r in rounds] for name, rounds in stored.items()}
        self._stale = set() if append else set(stored)

    def add(self, measure: str, round_: Round) -> None:
        if measure in self._stale:
            self._stale.remove(measure)
            del self._rounds[measure]
        self._rounds.setdefault(measure, []).append(round_)
        unfinished = self._file.with_suffix(".new")
        unfinished.write_text(json.dumps(self._rounds, default=asdict, indent=2) + "\n")
        unfinished.replace(self._file)

    def rows(self) -> list[Row]:
        return [Row(goal, self._rounds.get(goal.measure, [])) for goal in GOALS]
