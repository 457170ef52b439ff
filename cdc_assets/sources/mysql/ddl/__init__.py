"""What the statements in the binlog do to tables.

Not knowing is safe, since the table is then copied again. Missing a table that a statement
touches, or a change to the values of its old rows, is not.
"""

from cdc_assets.sources.mysql.ddl.in_place import altered
from cdc_assets.sources.mysql.ddl.statements import parse

__all__ = ["altered", "parse"]
