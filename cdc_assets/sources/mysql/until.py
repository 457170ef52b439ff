"""Positions in the user's words, as `sync --until` takes them."""

import re
from typing import NamedTuple

from cdc_assets.model.errors import ConfigError
from cdc_assets.model.events import Offset
from cdc_assets.sources.mysql.binlogs import file_number, log_files, status_statement
from cdc_assets.sources.mysql.connection import Connection
from cdc_assets.sources.mysql.offsets import ASKED, Position

_PLACE = re.compile(r"(.+\.[0-9]{1,10}):([0-9]{1,20})(\+)?(?: server=(\S+)(?: gtids=\S*)?)?")
_GTIDS = re.compile(r"[0-9a-fA-F-]{36}:|[0-9]+-[0-9]+-[0-9]+")


class Place(NamedTuple):
    file: str
    position: int
    inclusive: bool
    """Whether it takes in the transaction that begins there."""
    server: str | None


def commit_position(file: str, start: int) -> str:
    """A large transaction is staged before its end is known, so its start names it.

    That is also where the one before it ends, and the + tells the two apart.
    """
    return f"{file}:{start}+"


def parse_place(text: str) -> Place:
    if found := _PLACE.fullmatch(text.strip().removesuffix(ASKED)):
        return Place(found[1], int(found[2]), bool(found[3]), found[4])
    is_gtids = _GTIDS.match(text.strip())
    raise _bad(
        "A set of GTIDs need not be one point of the binary log."
        if is_gtids
        else f"{text!r} is no position in a binary log.",
        "Give FILE:OFFSET, such as binlog.000042:1571, or a position from `status` or `cuts`.",
    )


def is_within(commit: str, position: str) -> bool:
    """Files of an earlier release have no + after a commit's start."""
    start, limit = parse_place(commit), parse_place(position)
    reach = file_number(limit.file), limit.position + limit.inclusive
    return (file_number(start.file), start.position) < reach


def goal_at(connection: Connection, place: Place) -> Offset:
    end, sizes = Position.end_of_log(connection), dict(log_files(connection))
    named, now = f"{place.file}:{place.position}", f"{end.file}:{end.position}"
    remedy = f"Give a position up to {now}, which is what {status_statement(connection)} says now."
    stems = {file.rpartition(".")[0] for file in sizes}
    if place.server not in (None, end.server) or place.file.rpartition(".")[0] not in stems:
        raise _bad(f"{named} is a position in another server's log.", remedy)
    reach = place.position + place.inclusive
    if (file_number(place.file), reach) > end.order:
        raise _bad(f"{named} lies beyond the end of the log.", remedy)
    if reach > sizes.get(place.file, reach):
        raise _bad(f"{named} lies beyond the end of that file.", remedy)
    return f"{Position(place.file, reach, end.server, None)}{ASKED}"


def _bad(message: str, remedy: str) -> ConfigError:
    return ConfigError("bad_position", message, remedy)
