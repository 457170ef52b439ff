"""Finds the rows that have one of a set of keys."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_SLOTS_PER_KEY = 64
_MOST_SLOTS = 2**22


class KeySet:
    def __init__(self, keys: pa.Table) -> None:
        """None of them is NULL. Rows are matched on the columns of the same names."""
        self.names: list[str] = keys.column_names
        self._keys = keys.combine_chunks()
        self._sorted: dict[str, NDArray[np.int64]] = {}
        self._sieves: dict[str, NDArray[np.bool_]] = {}
        slots = min(_MOST_SLOTS, 1 << (len(keys) * _SLOTS_PER_KEY).bit_length())
        for name in self.names:
            if pa.types.is_signed_integer(keys[name].type):
                values = self._sorted[name] = np.sort(keys[name].cast(pa.int64()).to_numpy())
                self._sieves[name] = np.zeros(slots, bool)
                self._sieves[name][values & (slots - 1)] = True

    @property
    def integers(self) -> NDArray[np.int64] | None:
        """The keys, if each is one integer."""
        return self._sorted.get(self.names[0]) if len(self.names) == 1 else None

    def may_lie_between(self, name: str, least: object, most: object) -> bool:
        """False only if no key has a value in that range. Bounds are used of integers alone."""
        if not (name in self._sorted and isinstance(least, int) and isinstance(most, int)):
            return True
        values = self._sorted[name]
        return bool(values.searchsorted(least) < values.searchsorted(most, "right"))

    def find(self, rows: pa.Table) -> NDArray[np.int64]:
        """The positions of the rows that have one of the keys."""
        places = self._candidates(rows)
        if places is not None:
            rows = rows.select(self.names).take(places)
        found: NDArray[np.int64] = self._exactly(rows).to_numpy().astype(np.int64)
        return found if places is None else places[found]

    def _candidates(self, rows: pa.Table) -> NDArray[np.int64] | None:
        """A look at an integer's low bits rules out most rows, far faster than hashing it."""
        passes = None
        for name, sieve in self._sieves.items():
            column = rows[name].fill_null(0) if rows[name].null_count else rows[name]
            hits = sieve.take(column.to_numpy().astype(np.int64, copy=False) & (len(sieve) - 1))
            passes = hits if passes is None else passes & hits
        return None if passes is None else np.flatnonzero(passes)

    def _exactly(self, rows: pa.Table) -> pa.Array:
        if not len(rows):
            return pa.array([], pa.int64())
        if len(self.names) == 1:
            [name] = self.names
            return pc.indices_nonzero(pc.is_in(rows[name], self._keys[name]))
        # By position, since a join reads a name as a path.
        plain = [str(number) for number in range(len(self.names))]
        numbered = rows.select(self.names).rename_columns(plain)
        numbered = numbered.append_column("place", pa.array(np.arange(len(rows))))
        keys = self._keys.rename_columns(plain)
        return numbered.join(keys, plain, join_type="left semi", use_threads=False)["place"]
