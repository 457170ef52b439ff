"""The tables' topics: whose each is, and the writing of a step to one."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, zip_longest

from cdc_assets.machine.kafka.cluster import Listed
from cdc_assets.model.crash_points import passing
from cdc_assets.model.errors import CdcError, InDoubtError, TransientError
from cdc_assets.model.target import Replica, Step, Written
from cdc_assets.targets.kafka.brokers import Brokers
from cdc_assets.targets.kafka.config import KafkaTargetConfig
from cdc_assets.targets.kafka.ledger import SHAPES, TOPICS, Entry, Ledger, Span, Unfinished
from cdc_assets.targets.kafka.messages import Batch
from cdc_assets.targets.kafka.names import topic_at
from cdc_assets.targets.kafka.rows import SHAPE
from cdc_assets.targets.kafka.transactions import Transaction, Transactions


class Topics:
    def __init__(self, config: KafkaTargetConfig) -> None:
        self.brokers = Brokers(config)
        self.ledger = Ledger(self.brokers, config.prefix)
        self.settings = config.topic_config | {"cleanup.policy": "delete"}
        self._config = config
        self._transactions = Transactions(config, self.brokers, self.ledger)

    def entry(self, topic: str) -> Entry | None:
        return self.ledger.catch_up().entries.get(topic)

    def inspect(self, location: str, writer: str, since: int | None) -> Written | None:
        topic = topic_at(location)
        entry, listed = self.entry(topic), self.brokers.listed(topic)
        if entry and listed and entry.identity != listed.identity:
            # It was made again, and not by us.
            entry = None
        if listed is None or (location != topic and not (entry and entry.aside == location)):
            return None
        if entry is None:
            # An empty one may have been made for us, with settings of its own.
            is_empty = self.brokers.starts(topic, listed) == self.brokers.ends(topic, listed)
            return None if is_empty else Written(None, 0)
        if entry.writer is None or (entry.aside and location == topic):
            return Written(0, entry.step)
        if entry.writer != writer:
            return Written(None, entry.step)
        if not entry.step:
            return None
        return Written(
            entry.step, entry.step, since is not None and self._is_disturbed(topic, listed, entry)
        )

    def amend(self, topic: str, change: Callable[[Entry], Entry | None]) -> None:
        if self.entry(topic):
            with self._transactions.one() as transaction:
                if entry := self.ledger.entries.get(topic):
                    transaction.record(TOPICS + topic, change(entry))

    def write(
        self,
        replica: Replica,
        step: Step,
        batches: Callable[[Entry], Iterator[Batch]],
        *,
        anew: bool = False,
        base: int | None = None,
    ) -> int:
        """`batches` is given the entry that they follow. `anew`, they need none of its messages."""
        topic = replica.location
        entry = self.entry(topic)
        # A stale writer that stops here has not taken the id from its successor.
        if entry and _is_past(entry, replica.writer, step):
            return entry.step
        listed = self.brokers.listed(topic)
        if not (entry and listed and entry.is_of(replica.writer, listed)):
            if not anew:
                raise InDoubtError("topic_lost", f"The topic {topic} is not the one written to.")
            entry, listed = self._claim(replica, entry)
        if base is not None and base != entry.step:
            raise _overtaken(topic)
        coming = batches(entry)
        # Each transaction's first batch is made beforehand, which lets other tables have a turn.
        first = next(coming, None)
        while entry.step < step.number:
            with self._transactions.one() as transaction:
                if (now := self.ledger.entries.get(topic)) != entry:
                    if now and _is_past(now, replica.writer, step):
                        return now.step
                    raise _overtaken(topic)
                some = chain([first] if first else [], coming)
                entry = self._fill(transaction, topic, listed, entry, step, some)
            first = next(coming, None)
        return step.number

    def _fill(
        self,
        transaction: Transaction,
        topic: str,
        listed: Listed,
        entry: Entry,
        step: Step,
        batches: Iterator[Batch],
    ) -> Entry:
        def ends() -> list[int]:
            transaction.flush()
            return self.brokers.ends(topic, listed, committed=False)

        span = entry.unfinished.span if entry.unfinished else entry.span
        starts, count, clock, began = span.starts, span.messages, entry.clock, ends()
        shapes, used, sent = {}, list(span.shapes), None
        for batch in batches:
            if batch.truncates:
                starts, count, used = ends(), 0, []
            transaction.send(topic, batch.messages)
            count, clock = count + len(batch.messages), batch.clock
            shapes[batch.shape.name] = batch.shape.record
            if not (batch.truncates or batch.shape.name in used):
                used.append(batch.shape.name)
            if transaction.is_full:
                sent = batch.events
                break
        span = Span(starts, ends(), count, used)
        # The commit puts a marker in each partition that was written.
        quiet = [end + (end > was) for was, end in zip(began, span.ends, strict=True)]
        if sent is None:
            entry = replace(entry, step=step.number, span=span, unfinished=None)
        else:
            entry = replace(entry, unfinished=Unfinished(step.number, sent, span))
        entry = replace(entry, quiet=quiet, clock=clock)
        for name in shapes.keys() - self.ledger.shapes.keys():
            transaction.record(SHAPES + name, shapes[name])
        transaction.record(TOPICS + topic, entry)
        if step.kind == "merge":
            passing("mid_write")
        return entry

    def _claim(self, replica: Replica, was: Entry | None) -> tuple[Entry, Listed]:
        """In a transaction of its own, since an aborted one leaves a topic that is not empty."""
        topic, writer = replica.location, replica.writer
        if (written := self.inspect(topic, writer, None)) and written.step is None:
            raise CdcError(
                "foreign_table",
                f"The topic {topic} holds messages that this replicator did not write.",
                "Delete it, or choose another prefix.",
            )
        listed = self.brokers.create(topic, self._config.partitions, self.settings)
        self.brokers.require_policy(topic, "delete")
        with self._transactions.one() as transaction:
            if self.ledger.entries.get(topic) != was:
                raise _overtaken(topic)
            ends = self.brokers.ends(topic, listed, committed=False)
            entry = Entry(
                writer, listed.identity, Span(ends, ends), ends, clock=was.clock if was else 0
            )
            transaction.record(TOPICS + topic, entry)
        return entry, listed

    def _is_disturbed(self, topic: str, listed: Listed, entry: Entry) -> bool:
        """Whether someone else has written to it since our last transaction."""
        ranges = list(zip_longest(entry.quiet, self.brokers.ends(topic, listed), fillvalue=0))
        if all(end <= quiet for quiet, end in ranges):
            return False
        starts = self.brokers.starts(topic, listed)
        return any(
            SHAPE not in dict(message.headers() or ())
            for number, (quiet, end) in enumerate(ranges)
            for messages in self.brokers.read(topic, number, max(quiet, starts[number]), end)
            for message in messages
        )


def _is_past(entry: Entry, writer: str, step: Step) -> bool:
    is_followed = entry.unfinished is not None and entry.unfinished.step > step.number
    return entry.writer == writer and (entry.step >= step.number or is_followed)


def _overtaken(topic: str) -> TransientError:
    return TransientError(
        "overtaken",
        f"Another writer has come first to the topic {topic}.",
        "It is tried again. If this repeats, stop whatever else writes under this prefix.",
    )
