"""A data file's statistics. Readers skip files by them, so a doubtful bound is left out."""

import json
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

# As Delta's own writer does.
_COLUMNS = 32
_CHARACTERS = 32
_EPOCH = datetime(1970, 1, 1)
# Outside these years, readers differ in their calendars or in how they write a year.
_YEARS = range(1900, 9999)
_LAST_CHARACTER = "\U0010ffff"


class Stats:
    def __init__(self, schema: pa.Schema, key: list[str]) -> None:
        self.rows = 0
        fields = [field for n, field in enumerate(schema) if n < _COLUMNS or field.name in key]
        self._nulls = {field.name: 0 for field in fields}
        self._extremes: dict[str, list[pa.Scalar]] = {
            field.name: [] for field in fields if _is_bounded(field.type)
        }

    def add(self, rows: pa.Table) -> None:
        self.rows += len(rows)
        for name in self._nulls:
            self._nulls[name] += rows[name].null_count
        for name, extremes in self._extremes.items():
            column = rows[name]
            if column.null_count == len(column):
                continue
            if pa.types.is_floating(column.type) and pc.any(pc.is_nan(column)).as_py():
                # To Spark NaN is the greatest, while Arrow passes over it.
                extremes += [pa.scalar(float(end), column.type) for end in ("-inf", "inf")]
            extremes += pc.min_max(column).values()
            extremes[:] = pc.min_max(pa.array(extremes, column.type)).values()

    def text(self) -> str:
        bounds = {
            name: (_bound(found[0], upper=False), _bound(found[1], upper=True))
            for name, found in self._extremes.items()
            if found
        }
        sure = {name: pair for name, pair in bounds.items() if None not in pair}
        return to_text(
            {
                "numRecords": self.rows,
                "minValues": {name: least for name, (least, _) in sure.items()},
                "maxValues": {name: most for name, (_, most) in sure.items()},
                "nullCount": self._nulls,
                "tightBounds": True,
            }
        )


def to_text(value: Any) -> str:
    """JSON in which a decimal keeps all its digits."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(k)}:{to_text(v)}" for k, v in value.items()) + "}"
    return format(value, "f") if isinstance(value, Decimal) else json.dumps(value)


def _is_bounded(kind: pa.DataType) -> bool:
    return not (pa.types.is_nested(kind) or pa.types.is_binary(kind) or pa.types.is_boolean(kind))


def _bound(scalar: pa.Scalar, *, upper: bool) -> Any:
    kind = scalar.type
    if pa.types.is_temporal(kind):
        return _moment(scalar, upper)
    value = scalar.as_py()
    if pa.types.is_floating(kind):
        if value == 0:
            return 0.0 if upper else -0.0
        return value if abs(value) < float("inf") else None
    if isinstance(value, str) and len(value) > _CHARACTERS:
        if upper and value[_CHARACTERS] == _LAST_CHARACTER:
            return None
        return value[:_CHARACTERS] + _LAST_CHARACTER * upper
    return value


def _moment(scalar: pa.Scalar, upper: bool) -> str | None:
    try:
        if pa.types.is_date(scalar.type):
            day = date(1970, 1, 1) + timedelta(days=scalar.value)
            return day.isoformat() if day.year in _YEARS else None
        moment = _EPOCH + timedelta(milliseconds=(scalar.value + 999 * upper) // 1000)
    except OverflowError:
        return None
    zone = "Z" if scalar.type.tz else ""
    return moment.isoformat(timespec="milliseconds") + zone if moment.year in _YEARS else None
