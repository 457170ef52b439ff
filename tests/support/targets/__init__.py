"""A test kit for each target. Each module here has a class `KIT`, loaded when a test needs it."""

from importlib import import_module

SCHEMES = {
    "delta": ("file",),
    "postgres": ("postgresql", "postgres"),
    "redshift": ("redshift",),
    "snowflake": ("snowflake",),
    "bigquery": ("bigquery",),
    "spanner": ("spanner",),
    "kafka": ("kafka",),
}


def kit_named(name):
    return import_module(f"{__name__}.{name}").KIT
