"""PostgreSQL's names and types, and what its user must be allowed."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote

from cdc_assets.model.columnar import arrow_type
from cdc_assets.model.errors import Problem
from cdc_assets.model.schema import decimal_digits, element_type
from cdc_assets.targets.postgres import reshaping
from cdc_assets.targets.postgres.binary import sent_as
from cdc_assets.targets.postgres.config import PostgresTargetConfig
from cdc_assets.targets.postgres.server import Server
from cdc_assets.targets.postgres.session import PostgresSession
from cdc_assets.targets.sql.dialect import Dialect
from cdc_assets.targets.sql.holding import Holding, any_element, has_nul, outside
from cdc_assets.targets.sql.names import Naming
from cdc_assets.targets.sql.session import Session
from cdc_assets.targets.sql.table import Table

_FIRST_DAY = "-4713-11-24"
_ALLOWED = """
    SELECT quote_ident(current_database()), quote_ident(current_user), getdatabaseencoding(),
        has_database_privilege(current_database(), 'CREATE'),
        has_database_privilege(current_database(), 'TEMPORARY'),
        has_schema_privilege(to_regnamespace(%s), 'CREATE')
"""


class PostgresDialect(Dialect):
    system = "PostgreSQL"
    naming = Naming(
        63,
        reserved_columns=r"(tableoid|xmin|xmax|cmin|cmax|ctid)$",
        reserved_schemas=r"pg_|information_schema$",
    )
    rescued_type = "jsonb"
    rescued_bytes = 2**28 - 1
    hash_type = "text"
    max_key_columns = 32

    def __init__(self, config: PostgresTargetConfig) -> None:
        self.server = server = Server(config)
        super().__init__(f"postgresql://{server.address}/{quote(server.database, safe='')}")

    def holding(self, spark_type: str) -> Holding:
        if element := element_type(spark_type):
            each = self.holding(element)
            return Holding(f"{each.type}[]", tuple(map(any_element, each.unfit)))
        if digits := decimal_digits(spark_type):
            return Holding("numeric({},{})".format(*digits))
        name = sent_as(arrow_type(spark_type))
        if spark_type == "string":
            return Holding(name, (has_nul,))
        if spark_type in ("date", "timestamp", "timestamp_ntz"):
            return Holding(name, (outside(_FIRST_DAY, "5874897-12-31"),))
        # An index takes no long values.
        return Holding(name, matches=spark_type != "binary")

    def reshapes_in_place(self, old: Table, new: Table) -> bool:
        return reshaping.is_possible(old, new)

    @contextmanager
    def session(self) -> Iterator[PostgresSession]:
        with self.server.connection() as connection:
            yield PostgresSession(self, connection)

    def problems(self, session: Session) -> list[Problem]:
        home = self.naming.home
        database, user, encoding, creates, temporary, at_home = session.query(_ALLOWED, [home])[0]
        needs = [
            ("make temporary tables", f"TEMPORARY ON DATABASE {database}", temporary),
            # Where a DBA has made our schema, they may have made the others too.
            ("make schemas", f"CREATE ON DATABASE {database}", creates or at_home is not None),
            (f"make tables in {home}", f"USAGE, CREATE ON SCHEMA {home}", at_home is not False),
        ]
        problems = [
            Problem(
                "missing_grant", f"In the target, {user} may not {do}.", f"GRANT {on} TO {user};"
            )
            for do, on, is_allowed in needs
            if not is_allowed
        ]
        if encoding not in ("UTF8", "SQL_ASCII"):
            message = f"The target {database} is in {encoding}, which cannot hold every character."
            remedy = "Use a database that was made with ENCODING 'UTF8'."
            problems.append(Problem("target_encoding", message, remedy))
        return problems
