"""A row of information_schema.columns as a Field."""

from dataclasses import replace
from typing import NamedTuple

from cdc_assets.model.schema import Fill
from cdc_assets.sources.mysql.ddl.collations import canonical, is_obscured
from cdc_assets.sources.mysql.ddl.constants import NULL, declared
from cdc_assets.sources.mysql.ddl.tokens import Dialect, Token, tokenize
from cdc_assets.sources.mysql.definition import Field

# Labels and defaults of binary columns need not be UTF-8.
COLUMNS = """ordinal_position, column_name, data_type, CAST(column_type AS BINARY),
    CAST(column_default AS BINARY), is_nullable = 'YES', extra, generation_expression,
    character_maximum_length, numeric_precision, numeric_scale, datetime_precision,
    character_set_name, collation_name, column_key = 'PRI'"""


class ListedColumn(NamedTuple):
    position: int
    name: str
    kind: str | bytes
    type: bytes
    default: bytes | None
    nullable: int
    extra: str | None
    expression: str | bytes | None
    characters: int | None
    digits: int | None
    scale: int | None
    second_digits: int | None
    charset: str | None
    collation: str | None
    in_key: int


def field_of(id_: int, column: ListedColumn, mariadb: bool) -> Field:
    kind = _text(column.kind).lower()
    extra = (column.extra or "").upper()
    charset = canonical(column.charset)
    labels = listed_labels(column) if kind in ("enum", "set") else []
    lengths = dict.fromkeys(("char", "varchar", "binary", "varbinary"), column.characters)
    field = Field(
        id_,
        column.name,
        kind,
        unsigned=not labels and b" unsigned" in column.type,
        length=(lengths | {"bit": column.digits, "decimal": column.digits}).get(kind),
        scale=column.scale if kind == "decimal" else None,
        charset=charset,
        collation=canonical(column.collation),
        labels=tuple(None if is_obscured(label, charset) else label for label in labels),
        nullable=bool(column.nullable),
        auto_increment="AUTO_INCREMENT" in extra,
    )
    if kind in ("time", "datetime", "timestamp"):
        field = replace(field, scale=column.second_digits or 0)
    expression = _text(column.expression or "")
    if expression in ("ROW START", "ROW END"):
        return replace(field, generated="row start" if expression == "ROW START" else "row end")
    if "VIRTUAL GENERATED" in extra or "STORED GENERATED" in extra:
        return replace(field, generated="virtual" if "VIRTUAL" in extra else "stored")
    if "DEFAULT_GENERATED" in extra or field.auto_increment:
        return field
    return replace(field, default=_default(field, column.default, mariadb))


def listed_labels(column: ListedColumn) -> list[str]:
    return [t.text for t in tokenize(_text(column.type), Dialect()) if t.kind == "string"]


def _default(field: Field, listed: bytes | None, mariadb: bool) -> Fill | None:
    if listed is None:
        return declared(field, None)
    text = _text(listed)
    if not mariadb and field.kind != "bit":
        return declared(field, Token("string", text))
    # MariaDB prints SQL, where MySQL prints the value.
    match tokenize(text, Dialect()):
        case [Token("symbol", "-"), Token("number", digits)]:
            return declared(field, Token("number", f"-{digits}"))
        case [token] if token == NULL or token.kind in ("string", "number", "bits"):
            return declared(field, token)
    return None


def _text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode(errors="replace")
