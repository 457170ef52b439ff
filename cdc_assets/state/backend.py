"""What the state store needs from a database."""

import json
from contextlib import AbstractContextManager
from typing import Any, Protocol

from pydantic_core import to_jsonable_python
from sqlalchemy import Connection, Engine

ENGINE_OPTIONS: dict[str, Any] = {
    "max_overflow": -1,
    "json_serializer": lambda value: json.dumps(to_jsonable_python(value)),
    "hide_parameters": True,
}


class Backend(Protocol):
    """Each method raises CdcError, and TransientError for an outage."""

    engine: Engine
    name: str
    """For messages. It holds no secret."""

    def exists(self) -> bool:
        """Creates nothing."""

    def read(self) -> AbstractContextManager[Connection]:
        """One snapshot."""

    def write(self) -> AbstractContextManager[Connection]:
        """Begins once no other write is open, sees all the earlier ones, and commits durably."""

    def migration(self) -> AbstractContextManager[Connection]:
        """A write that first makes the place for the tables."""
