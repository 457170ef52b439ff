"""Which texts the server takes for the same, as a foreign key does."""

import re
from collections.abc import Sequence

from cdc_assets.sources.mysql.connection import Connection, one, quote
from cdc_assets.sources.mysql.definition import Field
from cdc_assets.sources.mysql.types import TEXT

# Those that are tailored to no language. Others take, say, I for J.
_FOLDING_ASCII = re.compile(
    r"latin1_swedish_ci|(ascii|latin1|utf8|utf8mb3|utf8mb4)_"
    r"(bin|(general|unicode|unicode_520)(_nopad)?_c[is]|(0900|uca1400)(_nopad)?_a[is]_c[is])"
)
_PER_QUERY = 500


def loose_collation(field: Field) -> str | None:
    """The field's, if under it different texts can be equal."""
    strict = (field.collation or "").endswith(("_0900_bin", "_nopad_bin"))
    return field.collation if field.kind in TEXT and not strict else None


def folds_ascii(collation: str) -> bool:
    return bool(_FOLDING_ASCII.fullmatch(collation))


def collate(connection: Connection, collation: str, texts: Sequence[str]) -> list[bytes]:
    charset, name = (
        quote(part).replace("%", "%%") for part in (collation.split("_")[0], collation)
    )
    text = f"CONVERT(%s USING {charset}) COLLATE {name}"
    pads, space = one(connection, f"SELECT {text} = {text}, WEIGHT_STRING({text})", "", " ", " ")
    weights: list[bytes] = []
    for first in range(0, len(texts), _PER_QUERY):
        some = [value.rstrip(" ") if pads else value for value in texts[first : first + _PER_QUERY]]
        weights += one(
            connection, "SELECT " + ", ".join([f"WEIGHT_STRING({text})"] * len(some)), *some
        )
    return [_without(weight, space) for weight in weights] if pads else weights


def _without(weight: bytes, padding: bytes) -> bytes:
    """Some other characters weigh as a space does."""
    while padding and weight.endswith(padding):
        weight = weight.removesuffix(padding)
    return weight
