"""One of Spanner's sessions, through the client's generated layer.

The layer above it takes mutations only cell by cell, and retries an outage for an hour.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from google.api_core import exceptions, retry
from google.cloud.spanner_v1 import CommitRequest, ExecuteSqlRequest, ReadRequest, TypeCode
from google.cloud.spanner_v1.streamed import StreamedResultSet

from cdc_assets.model.errors import CdcError
from cdc_assets.targets.spanner.mutations import Message
from cdc_assets.targets.sql.catalogue import Value
from cdc_assets.targets.sql.names import Name

if TYPE_CHECKING:
    from cdc_assets.targets.spanner.service import Service

T = TypeVar("T")

_CALL_SECONDS = 120.0
# As long as Spanner keeps the version that is being read.
_READ_SECONDS = 3600.0
_DDL_SECONDS = 6 * 3600.0
_CODES = {str: TypeCode.STRING, int: TypeCode.INT64, bool: TypeCode.BOOL}
_INDEX_OR_CONSTRAINT = re.compile(r"(?i)\b(?:index|constraint) `?([\w.`]+)")


def _lost_a_race(error: Exception) -> bool:
    is_refused = isinstance(error, exceptions.FailedPrecondition) and "concurrent" in str(error)
    return is_refused or isinstance(error, exceptions.Aborted)


_again = retry.Retry(_lost_a_race, initial=0.02, maximum=1.0, timeout=_CALL_SECONDS)


class Reader:
    """Reads within a transaction; with none, each read sees the newest commit."""

    def __init__(self, service: "Service", session: str, selector: Message = None) -> None:
        self._service, self._session = service, session
        self._selector = selector
        self._statements = 0

    def query(self, sql: str, values: Sequence[Value] = ()) -> list[list[Any]]:
        return list(self._executed(sql, values))

    def read(
        self, name: Name, columns: Sequence[str], keys: Message, limit: int = 0
    ) -> Iterator[Sequence[Message]]:
        """Rows of the API's Values, in the order of their keys."""
        request = ReadRequest.pb()(table=str(name), columns=columns, key_set=keys, limit=limit)
        request.MergeFrom(ReadRequest.pb()(session=self._session, transaction=self._selector))
        parts = self._call("streaming_read", ReadRequest.wrap(request), _READ_SECONDS)
        try:
            yield from StreamedResultSet(parts, lazy_decode=True)
        finally:
            parts.cancel()

    def _executed(self, sql: str, values: Sequence[Value]) -> Any:
        self._statements += 1
        request = ExecuteSqlRequest.pb()(
            session=self._session, transaction=self._selector, sql=sql, seqno=self._statements
        )
        for number, value in enumerate(values):
            request.params[f"p{number}"] = value if isinstance(value, bool) else str(value)
            request.param_types[f"p{number}"].code = _CODES[type(value)]
        parts = self._call("execute_streaming_sql", ExecuteSqlRequest.wrap(request))
        return StreamedResultSet(parts)

    def _call(self, method: str, request: object, seconds: float = _CALL_SECONDS) -> Any:
        return self._service.call(method, request, seconds)


class Transaction(Reader):
    def __init__(self, service: "Service", session: str, id_: bytes) -> None:
        super().__init__(service, session, {"id": id_})
        self.mutations: list[Message] = []
        """Applied in this order, at the commit."""

    def update(self, sql: str, values: Sequence[Value] = ()) -> int:
        result = self._executed(sql, values)
        list(result)
        return int(result.stats.row_count_exact)


class Connection(Reader):
    def transact(self, work: Callable[[Transaction], T]) -> T:
        """`work` runs again if the transaction is aborted."""
        with self._service.write_turn:
            result: T = _again(self._attempt)(work)
            return result

    def moment(self) -> Reader:
        """All its reads see the newest commit as of now."""
        options = {"read_only": {"strong": True}}
        begun = self._call("begin_transaction", {"session": self._session, "options": options})
        return Reader(self._service, self._session, {"id": begun.id})

    def change_schema(self, statements: Sequence[str]) -> None:
        """Spanner goes through them in turn, until one fails, even if this process is killed."""
        if statements:
            with self._service.write_turn, self._service.schema_turn:
                _again(self._service.update_ddl)(statements, _DDL_SECONDS)

    def _attempt(self, work: Callable[[Transaction], T]) -> T:
        request = {"session": self._session, "options": {"read_write": {}}}
        id_ = self._call("begin_transaction", request).id
        begun = {"session": self._session, "transaction_id": id_}
        transaction = Transaction(self._service, self._session, id_)
        try:
            result = work(transaction)
        except BaseException:
            with suppress(exceptions.GoogleAPIError):
                self._call("rollback", begun)
            raise
        commit = CommitRequest.pb()(**begun, mutations=transaction.mutations)
        try:
            self._call("commit", CommitRequest.wrap(commit))
        except (exceptions.BadRequest, exceptions.AlreadyExists) as error:
            raise _rejected(error) from None
        return result


def _rejected(error: exceptions.GoogleAPICallError) -> CdcError:
    """Spanner's own words may quote a row."""
    named = _INDEX_OR_CONSTRAINT.search(error.message)
    cause = type(error).__name__ + (
        f", by {named[1].replace('`', '').rstrip('.')}" if named else ""
    )
    return CdcError(
        "target_rejected",
        f"Spanner refused a commit ({cause}).",
        "Drop any constraint or index that was added to the replica. The step then goes on.",
    )
