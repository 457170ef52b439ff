"""The settings and grants that replication needs of the server."""

import re

import pymysql

from cdc_assets.model.errors import Problem
from cdc_assets.sources.mysql.binlogs import status_statement
from cdc_assets.sources.mysql.catalogue.tables import Row, folds_names
from cdc_assets.sources.mysql.connection import Connection, is_mariadb, one, quote, rows, version
from cdc_assets.sources.mysql.failures import DENIED, number_of

_NO_DATABASE = (1049, 1102)
_OPTION_FILE = "under [mysqld] in the server's option file, then restart the server."


def unmet_requirements(
    connection: Connection, database: str | None, logged: bool = True
) -> list[Problem]:
    """Unless `logged`, tables are only copied, which takes no more than SELECT."""
    mariadb = is_mariadb(connection)
    product, oldest = ("MariaDB", (10, 11)) if mariadb else ("MySQL", (8, 0))
    if (series := version(connection)[:2]) < oldest:
        message = f"This is {product} {series[0]}.{series[1]}."
        return [Problem("old_server", message, f"Upgrade to {oldest[0]}.{oldest[1]} or later.")]
    found: list[Problem | None] = []
    if logged:
        found += _log_problems(connection)
        found += [_grant_problem(connection), _replica_problem(connection)]
    if database is not None:
        found.append(_database_problem(connection, database))
    return [problem for problem in found if problem]


def account(connection: Connection) -> str:
    """As a GRANT names it."""
    user, _, host = one(connection, "SELECT CURRENT_USER()")[0].rpartition("@")
    return f"{quote(user)}@{quote(host)}"


def filter_problem(connection: Connection, database: str) -> Problem | None:
    """If the server keeps that database out of its log."""
    status = _if_allowed(connection, status_statement(connection))
    if not status:
        return None
    spelled = str.lower if folds_names(connection) else str
    only, ignored = (spelled(names or "") for names in status[0][2:4])
    name = f",{spelled(database)},"
    if only and name not in f",{only},":
        setting, remedy = "binlog_do_db", f"Add  binlog_do_db = {database}  {_OPTION_FILE}"
    elif not only and name in f",{ignored},":
        setting, remedy = "binlog_ignore_db", f"Remove it from binlog_ignore_db {_OPTION_FILE}"
    else:
        return None
    return Problem("unlogged", f"{setting} keeps the database {database} out of the log.", remedy)


def _log_problems(connection: Connection) -> list[Problem]:
    logs, log_format = one(connection, "SELECT @@global.log_bin, @@global.binlog_format")
    problems = []
    if not logs:
        remedy = f"Set  log_bin = binlog  {_OPTION_FILE}"
        problems.append(Problem("log_bin", "log_bin is off, so there is no log to read.", remedy))
    if log_format != "ROW":
        remedy = "SET PERSIST binlog_format = 'ROW';  then have the writers reconnect."
        if is_mariadb(connection):
            remedy = (
                "SET GLOBAL binlog_format = 'ROW';  then have the writers reconnect, "
                "and set it in the server's option file too."
            )
        message = f"binlog_format is {log_format}, which logs statements in place of rows."
        problems.append(Problem("binlog_format", message, remedy))
    return problems


def _grant_problem(connection: Connection) -> Problem | None:
    missing = [] if _may_replicate(connection) else ["REPLICATION SLAVE"]
    if _if_allowed(connection, status_statement(connection)) is None:
        missing.append("BINLOG MONITOR" if is_mariadb(connection) else "REPLICATION CLIENT")
    if not missing:
        return None
    user = account(connection)
    message = f"The user {user} has no permission to read the log."
    return Problem("missing_grant", message, f"GRANT {', '.join(missing)} ON *.* TO {user};")


def _may_replicate(connection: Connection) -> bool:
    if not is_mariadb(connection):
        sql = "SHOW REPLICAS" if version(connection) >= (8, 0, 22) else "SHOW SLAVE HOSTS"
        return _if_allowed(connection, sql) is not None
    # No statement of MariaDB's takes just this privilege. The list covers the roles in force.
    granted = r"GRANT ([A-Z_ ]+, )*(REPLICATION (SLAVE|REPLICA)|ALL PRIVILEGES)(,| ON \*\.\*)"
    return any(re.match(granted, grant) for [grant] in rows(connection, "SHOW GRANTS"))


def _replica_problem(connection: Connection) -> Problem | None:
    mariadb = is_mariadb(connection)
    renamed = not mariadb and version(connection) >= (8, 0, 26)
    setting = "log_replica_updates" if renamed else "log_slave_updates"
    if one(connection, f"SELECT @@global.{setting}")[0]:
        return None
    sql = "SHOW REPLICA STATUS" if renamed else "SHOW SLAVE STATUS"
    sources = _if_allowed(connection, "SHOW ALL SLAVES STATUS" if mariadb else sql)
    if sources is None and mariadb:
        # That takes a privilege which we do not ask for. This sees only a replica that is running.
        running = rows(connection, "SHOW GLOBAL STATUS LIKE 'Slaves_running'")
        sources = [row for row in running if int(row[1])]
    if not sources:
        return None
    return Problem(
        setting,
        f"The source is a replica with {setting} off, so its log lacks what it replicates.",
        f"Point `source.url` at the primary, or set  {setting} = ON  {_OPTION_FILE}",
    )


def _database_problem(connection: Connection, database: str) -> Problem | None:
    try:
        if _if_allowed(connection, f"SHOW CREATE DATABASE {quote(database)}") is not None:
            return None
    except pymysql.MySQLError as error:
        if number_of(error) not in _NO_DATABASE:
            raise
        message = f"The database {database} does not exist."
        return Problem("no_database", message, "Correct its name in `source.url`.")
    user = account(connection)
    return Problem(
        "missing_grant",
        f"The user {user} has no permission to read the database {database}, if it exists.",
        f"GRANT SELECT ON {quote(database)}.* TO {user};",
    )


def _if_allowed(connection: Connection, sql: str) -> list[Row] | None:
    try:
        return rows(connection, sql)
    except pymysql.MySQLError as error:
        if number_of(error) in DENIED:
            return None
        raise
