"""XA transactions: the log has their rows where they are prepared, and their fate later."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace

from cdc_assets.model.errors import InDoubtError
from cdc_assets.sources.mysql.connection import Server
from cdc_assets.sources.mysql.feed import Feed
from cdc_assets.sources.mysql.offsets import Position
from cdc_assets.sources.mysql.stream import UnreadableLogError
from cdc_assets.sources.mysql.transactions import Transaction

_KEPT_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Whereabouts:
    server: str
    file: str
    born: int | None
    start: int


class Prepared:
    """Only where each one lies is stored, so neither its size nor its wait holds anything up."""

    def __init__(self, server: Server, waiting: dict[str, Whereabouts]) -> None:
        self.waiting = dict(waiting)
        self._server = server
        self._kept: dict[str, Transaction] = {}

    def committed_by(self, transaction: Transaction, feed: Feed) -> Iterator[Transaction]:
        """The parts that now take effect. Raises InDoubtError if they are not to be had."""
        xid, fate = transaction.xid or "", transaction.fate
        if not transaction.ended:
            return
        if fate in ("prepared", "committed"):
            here = (feed.position.server, transaction.file, feed.reader.born, transaction.start)
            self.waiting[xid] = Whereabouts(*here)
            kept_bytes = sum(kept.size for kept in self._kept.values())
            if not transaction.parts and kept_bytes < _KEPT_BYTES:
                self._kept[xid] = transaction
        if fate == "prepared":
            return
        where, kept = self.waiting.pop(xid, None), self._kept.pop(xid, None)
        if fate == "rolls back":
            return
        if where is None or where.server != feed.position.server:
            raise _lost()
        for part in [kept] if kept else self._read_again(where):
            yield replace(
                part, file=transaction.file, start=transaction.start, time=transaction.time
            )

    def _read_again(self, where: Whereabouts) -> Iterator[Transaction]:
        try:
            feed = Feed(self._server, Position(where.file, where.start, where.server, None))
        except UnreadableLogError:
            raise _lost() from None
        with closing(feed):
            if feed.reader.born != where.born:
                raise _lost()
            for part in filter(None, feed.transactions):
                yield part
                if part.ended:
                    return


def _lost() -> InDoubtError:
    return InDoubtError(
        "xa_unread",
        "An XA transaction has committed whose changes are not in the log that we read.",
    )
