"""A folder through which this process and the executors show that they see the same place."""

import os
import pickle
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from cdc_assets.machine.places import Place
from cdc_assets.model.errors import CdcError

_SIGN = "sign.txt"


@dataclass(frozen=True)
class Meeting:
    folder: Place

    @property
    def sign(self) -> str:
        return (self.folder / _SIGN).for_spark

    def visitor(self) -> Callable[[str], str | None]:
        """For a worker: reads our sign and leaves one by that name, or says why it cannot.

        For a folder it needs nothing but Python, so that it works where libraries are missing.
        """
        local, packed, sign = self.folder.local, pickle.dumps(self.folder), _SIGN

        def visit(name: str) -> str | None:
            doing = "read"
            try:
                if local:
                    (local / sign).read_bytes()
                    doing = "write"
                    (local / name).mkdir()
                    (local / name / sign).write_bytes(b"seen")
                    return None
                folder = pickle.loads(packed)
                if (folder / sign).read() is None:
                    raise FileNotFoundError(0, "No such file")
                doing = "write"
                (folder / name / sign).write(b"seen")
            except ImportError:
                # Reported as a missing library.
                return ""
            except Exception as error:
                cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
                return f"cannot {doing} there ({cause})"
            return None

        return visit

    def was_visited(self, name: str) -> bool:
        try:
            return (self.folder / name / _SIGN).read() is not None
        except OSError:
            return False


@contextmanager
def meeting(place: Place) -> Iterator[Meeting | None]:
    """Leaves nothing behind. None if we cannot write there ourselves, which has its own error."""
    if local := place.local:
        # A folder that is yet to be made will be on its parent's file system.
        place = Place(str(next(p for p in (local, *local.parents) if os.path.lexists(p))))
    folder = place / f"_cdc_assets.probe-{uuid.uuid4().hex}"
    try:
        (folder / _SIGN).write(b"seen")
    except (OSError, CdcError):
        with suppress(OSError):
            if folder.local:
                folder.local.rmdir()
        yield None
        return
    try:
        yield Meeting(folder)
    finally:
        with suppress(OSError, CdcError):
            folder.remove_tree()
