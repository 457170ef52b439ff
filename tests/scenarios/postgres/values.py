"""Values at the edges of their types, each arriving once by copy and once by log."""

from tests.scenarios.scenario import Scenario


def by_copy_and_log(name, columns, rows, before="", **expectations):
    return Scenario(
        name,
        f"""{before}
        CREATE TABLE samples ({columns}, id serial PRIMARY KEY);
        INSERT INTO samples VALUES {rows};""",
        [f"INSERT INTO samples VALUES {rows};"],
        **expectations,
    )


SCENARIOS = [
    by_copy_and_log(
        "floats_that_are_not_numbers",
        "single real, wide float8, free numeric, price numeric(7, 2)",
        """('NaN', 'NaN', 'NaN', 'NaN'), ('Infinity', '-Infinity', 'Infinity', 0.01),
        ('-Infinity', 'Infinity', '-Infinity', NULL), ('-0', '-0', 0, 0),
        (1.4e-45, 5e-324, NULL, -99999.99), (3.4028235e38, 1.7976931348623157e308, 1, 1)""",
        rescued={"price": {"NaN"}},
    ),
    by_copy_and_log(
        "numerics_keep_every_digit",
        """free numeric, widest numeric(38, 10), too_wide numeric(39, 1),
        hundreds numeric(4, -2), specks numeric(2, 6)""",
        """(2.500, 1e28 - 1e-10, 1e38 - 0.1, 999900, 0.000099),
        (1e60 + 1e-60, -1e-10, -0.1, -100, -0.000001), (0, 0, 0, 0, 0)""",
        not_on=("postgres14",),
    ),
    by_copy_and_log(
        "old_and_skipped_moments",
        "day date, wall timestamp, instant timestamptz",
        """('1582-10-07', '1582-10-07 08:00', '1582-10-07 08:00Z'),
        ('0001-01-01', '0001-01-01 00:00', '1879-02-03 04:05:06Z'),
        ('1969-12-31', '2025-03-09 02:15', '1969-12-31 23:59:59.000001Z'),
        ('1500-03-01', '2025-03-30 02:15', '2025-11-02 05:30Z')""",
    ),
    # Microseconds since 1970 fill 64 bits in 294247, a few years before PostgreSQL's end.
    by_copy_and_log(
        "moments_beyond_the_calendar",
        "day date, wall timestamp, instant timestamptz, clock time",
        """('0044-03-15 BC', '0001-12-31 23:59:59.5 BC', '4000-02-28 12:00Z BC', '00:00'),
        ('4321000-05-06', '31000-01-02 03:04:05.678901', '10000-01-01 00:00Z', '24:00'),
        ('infinity', 'infinity', '-infinity', NULL),
        ('-infinity', '294270-01-01', 'infinity', '23:59:59.999999')""",
        rescued={
            "day": {"infinity", "-infinity"},
            "wall": {"infinity", "294270-01-01 00:00:00"},
            "instant": {"infinity", "-infinity"},
        },
    ),
    by_copy_and_log(
        "arrays_keep_nulls_and_shape",
        "words text[], counts int8[], days date[], prices numeric(5, 2)[], ids uuid[]",
        r"""(ARRAY[NULL, 'NULL', '', ' a, b ', '"', '\', '{}'], '{NULL,-1}', '{0044-03-15 BC,NULL}',
            '{1.50,NULL}', ARRAY[md5('')::uuid, NULL]),
        ('{}', '{}', '{}', '{}', '{}'), (NULL, NULL, NULL, NULL, NULL),
        ('{{up},{down}}', '[0:1]={8,9}', '{infinity}', '{NaN}', NULL)""",
        rescued={
            "words": {"{{up},{down}}"},
            "counts": {"[0:1]={8,9}"},
            "days": {"{infinity}"},
            "prices": {"{NaN}"},
        },
    ),
    by_copy_and_log(
        "text_forms_and_domains",
        """code char(4), note text, doc jsonb, span int4range, host inet, flags bit(3), ref oid,
        stock quantity, spot place""",
        r"""('ab', E'tab\t line\n \\N 🦆  ', '{"k": [1.10, null]}', '[1,5)', '10.1.2.3', B'010',
            4294967295, 7, (NULL, NULL)),
        ('', '', 'null', 'empty', '::1/64', NULL, 0, NULL, ('a "b"', 2))""",
        before="""CREATE DOMAIN quantity AS smallint CHECK (VALUE > 0);
        CREATE TYPE place AS (street text, number int);""",
    ),
    by_copy_and_log(
        "database_display_settings",
        "day date, instant timestamptz, wait interval, ratio float8, raw bytea, fee money",
        r"""('2029-01-02', '1901-02-03 04:05Z', '-2 years 3 days -04:00:00.25', 1 / 3::float8,
            '\x5c00ff27', -9876543.21),
        ('2029-02-01', '2029-02-01 00:00Z', '-1 day -01:00', 1e-7, '', 0)""",
        before="""ALTER DATABASE :"DBNAME" SET DateStyle = German;
        ALTER DATABASE :"DBNAME" SET TimeZone = 'Pacific/Chatham';
        ALTER DATABASE :"DBNAME" SET IntervalStyle = sql_standard;
        ALTER DATABASE :"DBNAME" SET extra_float_digits = -10;
        ALTER DATABASE :"DBNAME" SET bytea_output = escape;""",
    ),
    by_copy_and_log(
        "latin1_database",
        '"prénom" text, "mots clés" text[]',
        "('Zoë ½ ÿ', '{señor,Åse}')",
        encoding="LATIN1",
    ),
    Scenario(
        "generated_column_is_never_stale",
        """CREATE TABLE tiles (
            id int PRIMARY KEY, area int GENERATED ALWAYS AS (side * side) STORED, side int);
        INSERT INTO tiles (id, side) VALUES (1, 3), (2, 4);""",
        ["INSERT INTO tiles (id, side) VALUES (3, 5); UPDATE tiles SET side = 6 WHERE id = 2;"],
    ),
]
