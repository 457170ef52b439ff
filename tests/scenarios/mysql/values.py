"""Values at the edges of their types, each arriving once by copy and once by log."""

from itertools import zip_longest

from tests.scenarios.scenario import Scenario
from tests.support.dialects import MYSQL

LENIENT = "SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '-03:30';"


def by_copy_and_log(name, columns, then="", **expectations):
    """`columns` maps each declaration to its values, as SQL.

    With no key, an update finds its row only if the log gives every cell just as the copy did.
    """
    rows = zip_longest(*columns.values(), fillvalue="NULL")
    values = ", ".join(f"({n}, {', '.join(map(str, row))})" for n, row in enumerate(rows, 1))
    return Scenario(
        name,
        f"""{LENIENT} CREATE TABLE samples (n int, {", ".join(columns)});
        INSERT INTO samples VALUES {values};""",
        [f"{LENIENT} UPDATE samples SET n = -n; {then}"],
        **expectations,
    )


def integers():
    widths = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
    for kind, bits in widths.items():
        half = 2 ** (bits - 1)
        yield f"signed{bits} {kind}", [-half, half - 1, -1]
        yield f"unsigned{bits} {kind} unsigned", [2 * half - 1, half, 0]


NUMBERS = {
    **dict(integers()),
    **{f"bits{n} bit({n})": [2**n - 1, 2 ** (n - 1), 0] for n in (1, 11, 16, 63, 64)},
    "yes_no boolean": [0, 1, -77],
    "padded int(6) zerofill": [42, 4294967295],
    "vintage year": [0, 1901, 2155],
    "single float": ["7654321.5", "0.7", "3.4028234e38", "1.4e-45", "-1.17549435e-38"],
    "wide double": ["1.7976931348623157e308", "5e-324", "0.30000000000000004e0", "-0e0"],
    "fixed_float float(7, 2)": ["12345.67", "-0.01"],
    "price decimal(5, 2)": ["-999.99", "-0.01", 0],
    "widest decimal(38, 9)": [f"{'9' * 29}.{'9' * 9}", "-1000000000.000000001"],
    "specks decimal(20, 20)": [f"-0.{'0' * 19}1", 0],
    "too_wide decimal(65, 30)": [f"-{'9' * 35}.{'9' * 30}", "0.5", 0],
}
MOMENTS = {
    "day date": ["'1582-10-07'", "'0001-01-01'", "'9999-12-31'", "'0000-00-00'", "'2023-04-31'"],
    "wall datetime": ["'2025-03-09 02:15'", "'1970-01-01'", "'1000-01-01'", "'2019-07-00 08:00'"],
    "fine datetime(6)": ["'1969-12-31 23:59:59.000001'", "'9999-12-31 23:59:59.999999'", 0],
    "coarse datetime(1)": ["'2024-02-29 12:00:00.1'"],
    "instant timestamp NULL": ["'1969-12-31 20:30:01'", "'2038-01-18 23:44:07'", 0],
    "sharp timestamp(3) NULL": ["'2025-11-02 01:30:00.007'", "'2025-11-02 02:30:00.990'"],
    "span time": ["'838:59:59'", "'-838:59:59'", "'-00:00:01'", "'24:00'", 0],
    **{
        f"span{digits} time({digits})": [
            f"'-00:00:00.{1:0{digits}}'",
            f"'-101:02:03.{'9' * digits}'",
            f"'00:00:00.{1:0{digits}}'",
            "'-07:00:00'",
        ]
        for digits in range(1, 7)
    },
}
SIXTY_FOUR_MEMBERS = ", ".join(f"'m{n}'" for n in range(64))
MANY_LABELS = ", ".join(f"'l{n}'" for n in range(300))
TEXTS = {
    "note text": [r"'nul\0 tab\t line\r\n \\ 🦆  '", "''", "'NULL'"],
    "long_note mediumtext": ["repeat('ü', 40000)"],
    "code char(4)": ["'ab  '", "' a'", "''"],
    # The log gives a length of over 255 bytes a second byte, and for CHAR hides it in the type.
    "long_code char(100)": ["repeat('🦆', 100)", "'x'"],
    "word varchar(64)": ["'ends in a blank '"],
    "western varchar(8) CHARSET latin1": ["_latin1 X'809D8DFF'", "'Zoë'"],
    "cyrillic tinytext CHARSET cp1251": ["'Ёжик'"],
    "chinese varchar(8) CHARSET gbk": ["'数据'"],
    "japanese varchar(8) CHARSET sjis": ["'表ソ'", "_sjis X'5C7E'"],
    "pairs char(4) CHARSET utf16": ["'ß🦆 '"],
    "quads varchar(4) CHARSET utf32": ["'ß🦆'"],
    "fixed binary(5)": ["X'AB'", "X''", "X'00AB002020'"],
    "loose varbinary(300)": ["X'FF0000'", "X''", "repeat(X'80', 300)"],
    "lump longblob": ["repeat(X'00FE', 40000)", "X''"],
    r"mood enum('so,so', 'o''clock', 'back\\slash', '2')": ["'o''clock'", "'none of these'", 3, 4],
    "accented enum('ça', 'là') CHARSET latin1": ["'là'"],
    f"label enum({MANY_LABELS})": ["'l299'", "'l0'"],
    "days set('wed', 'mon', 'tue')": ["'mon,tue,wed'", "''", "'tue'"],
    f"members set({SIXTY_FOUR_MEMBERS})": ["'m63,m0'", "'m8'"],
}
DOCUMENTS = [
    r"""'{"zz": [1, -32769, 2147483648, 1.50, 1e300, 1e-7, 100.0], "b": {"": null}, "aaa": "é"}'""",
    r"""json_array('quote " slash \\ / \n \0 🦆', true, 18446744073709551615, json_array())""",
    "'null'",
    # Past 64 kB a document has offsets of four bytes.
    "json_object('long', repeat('z', 66000), 'after', -70000, 'spare', 'to be removed')",
]
# Only MySQL stores these with their SQL type.
TYPED_DOCUMENTS = [
    "json_array(CAST(7.50 AS decimal(12, 4)), -123456789012345678901234.000000000001)",
    "json_array(DATE '2031-05-06', TIME '-12:00:00.5', TIMESTAMP '2031-05-06 07:08:09', X'00FF')",
]
SHAPES = {
    "spot point": ["point(1.5, -2)", "ST_GeomFromText('POINT(52 13)', 4326)"],
    "shape geometry": [
        "ST_GeomFromText('POLYGON((0 0, 4 0, 4 4, 0 0))')",
        "ST_GeomFromText('GEOMETRYCOLLECTION(POINT(1 1), LINESTRING(0 0, 1 2))')",
    ],
}


def scenarios(sql):
    documents = DOCUMENTS + (TYPED_DOCUMENTS if sql is MYSQL else [])
    return [
        by_copy_and_log("numbers_at_their_limits", NUMBERS),
        by_copy_and_log(
            "moments_in_and_off_the_calendar",
            MOMENTS,
            rescued={
                "day": {"0000-00-00", "2023-04-31"},
                "wall": {"2019-07-00 08:00:00"},
                "fine": {"0000-00-00 00:00:00.000000"},
                "instant": {"0000-00-00 00:00:00"},
            },
        ),
        by_copy_and_log("texts_and_bytes", TEXTS),
        # An edit in place leaves a hole in the stored document.
        by_copy_and_log(
            "documents_and_shapes",
            {"doc json": documents, **SHAPES},
            then="UPDATE samples SET doc = json_remove(doc, '$.spare') WHERE n = -4;",
        ),
        by_copy_and_log(
            "latin1_database",
            {"`prénom` text": ["'Zoë ½ €'"], "civilité enum('Mère', 'Père')": [2]},
            encoding="latin1",
        ),
        Scenario(
            "generated_and_invisible_columns",
            """CREATE TABLE tiles (
                id int PRIMARY KEY, rim int AS (4 * side) VIRTUAL, area int AS (side * side) STORED,
                batch int DEFAULT 17 INVISIBLE, side int);
            INSERT INTO tiles (id, side) VALUES (1, 3), (2, 4);""",
            [
                """INSERT INTO tiles (id, side, batch) VALUES (3, 5, 18);
                UPDATE tiles SET side = 6 WHERE id = 2;"""
            ],
        ),
    ]
