"""A path on a disk or in an object store, with the few operations that both have."""

import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from cdc_assets.machine.stores import Access, Stores, split
from cdc_assets.model.errors import CdcError, TransientError
from cdc_assets.model.plugins import scheme_of
from cdc_assets.model.secrets import redact

_REQUESTS_AT_ONCE = 16
_REFUSED = re.compile(
    r"ACCESS_?DENIED|NO_?SUCH_?BUCKET|INVALID_?ACCESS_?KEY|SIGNATURE_?DOES_?NOT|PERMISSION_DENIED"
    r"|UNAUTHENTICATED|Authentication ?Failed|Authorization\w*(Failure|Mismatch|Malformed)"
    r"|ContainerNotFound|403 Forbidden|HTTP status 301|PermanentRedirect",
    re.IGNORECASE,
)

T = TypeVar("T")
R = TypeVar("R")


class File(NamedTuple):
    path: str
    modified: float
    size: int


@dataclass(frozen=True)
class Place:
    """A disk's errors are OSError. An object store's are CdcError, and transient if an outage."""

    url: str
    access: Access | None = field(default=None, compare=False, repr=False)

    @classmethod
    def at(cls, where: Path | str, stores: Stores) -> Self:
        local = scheme_of(str(where)) == "file"
        return cls(str(where), None if local else stores.access(str(where)))

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, path: str) -> Self:
        return replace(self, url=f"{self.url.rstrip('/')}/{path}") if path else self

    @property
    def local(self) -> Path | None:
        return None if self.access else Path(self.url)

    @property
    def for_spark(self) -> str:
        return re.sub(r"(?i)^s3://", "s3a://", self.url)

    def exists(self) -> bool:
        """Whether a file is there."""
        if self.local:
            return self.local.is_file()
        with self.reached() as (fs, key):
            return bool(fs.get_file_info(key).is_file)

    def require_bucket(self) -> None:
        """A bucket that is not there otherwise reads as an empty one."""
        self.folders()
        with self.reached() as (fs, key):
            missing = False
            # A role that is confined to this path may not ask about the bucket.
            with suppress(OSError):
                missing = not fs.get_file_info(key.partition("/")[0]).type
            if missing:
                raise FileNotFoundError("NoSuchBucket")

    def read(self) -> bytes | None:
        if self.local:
            with suppress(FileNotFoundError):
                return self.local.read_bytes()
            return None
        with self.reached() as (fs, key), suppress(FileNotFoundError):
            return bytes(fs.open_input_stream(key, compression=None).read())
        return None

    def write(self, content: bytes) -> None:
        if self.local:
            self.local.parent.mkdir(parents=True, exist_ok=True)
            self.local.write_bytes(content)
            return
        with self.reached() as (fs, key), fs.open_output_stream(key, compression=None) as stream:
            stream.write(content)

    @property
    def can_write_new(self) -> bool:
        return self.access is None or self.access.has_conditional

    def write_new(self, content: bytes) -> bool:
        """Whole or not at all, and only if no file is there. Returns whether none was."""
        if not (file := self.local):
            return self._put_new(content)
        draft = replace(self, url=str(file.with_name(f".{file.name}.{uuid.uuid4()}.tmp")))
        with draft.created() as sink:
            sink.write(content)
        try:
            return _link(Path(draft.url), file)
        finally:
            draft._unlink()

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """The file, for Arrow to read. Raises FileNotFoundError in an object store too."""
        import pyarrow as pa

        if self.local:
            with pa.OSFile(self.url) as file:
                yield file
            return
        with self.reached() as (fs, key), suppress(FileNotFoundError):
            with fs.open_input_file(key) as file:
                yield file
            return
        raise FileNotFoundError(self.url)

    @contextmanager
    def created(self) -> Iterator[Any]:
        """A new file for Arrow to write: durable once the block ends, and removed if that fails."""
        import pyarrow as pa

        if file := self.local:
            make_folder(file.parent)
            try:
                with pa.OSFile(self.url, "wb") as stream:
                    yield stream
                _sync(file)
                _sync(file.parent)
            except BaseException:
                file.unlink(missing_ok=True)
                raise
            return
        with self.reached() as (fs, key):
            try:
                with fs.open_output_stream(key, compression=None) as stream:
                    yield stream
            except Exception as error:
                # Closing has stored what there was. In an outage upkeep removes it instead.
                if not isinstance(error, OSError):
                    with suppress(OSError):
                        fs.delete_file(key)
                raise

    def files(self) -> list[File]:
        """Every file below, with its path from here."""
        if self.local:
            return list(_walk(self.url, ""))
        return [
            File(name, info.mtime.timestamp(), info.size)
            for name, info in self._listing(recursive=True)
            if info.is_file
        ]

    def folders(self) -> list[str]:
        if self.local:
            return [entry.name for entry in _entries(self.url) if entry.is_dir()]
        return [name for name, info in self._listing(recursive=False) if not info.is_file]

    def remove(self, paths: Iterable[str]) -> None:
        """Those files below, if they are there."""
        self.each(lambda path: (self / path)._unlink(), paths)

    def remove_tree(self) -> None:
        if self.local:
            # Another process may be removing it too.
            while os.path.lexists(self.url):
                with suppress(FileNotFoundError):
                    shutil.rmtree(self.url)
            return
        with self.reached() as (fs, key), suppress(FileNotFoundError):
            fs.delete_dir(key)

    def copy_to(self, other: "Place") -> None:
        """Within one object store, which does the copying."""
        with self.reached() as (fs, key):
            fs.copy_file(key, other._key)

    def each(self, work: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Side by side where each costs a request. The first error ends it."""
        if self.local:
            return list(map(work, items))
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            return list(pool.map(work, items))

    @contextmanager
    def reached(self) -> Iterator[tuple[Any, str]]:
        """pyarrow's file system for the object store, and this path in it."""
        assert self.access
        try:
            yield self.access.filesystem(), self._key
        except OSError as error:
            raise self.failure(error) from None

    def failure(self, error: Exception) -> CdcError:
        cause = redact(" ".join(str(error).split()))
        if _REFUSED.search(cause):
            return CdcError(
                "store_refused",
                f"The object store refused a request for {self}: {cause[:500]}",
                "Check that the bucket exists in that region, and that the credentials may list,"
                " read, write and delete there.",
            )
        return TransientError(
            "store_unreachable",
            f"The object store failed a request for {self}: {cause[:500]}",
            "It is tried again. If this lasts, check the store, its endpoint and the network.",
        )

    @property
    def _key(self) -> str:
        _, bucket, _ = split("/".join(self.url.split("/")[:3]))
        return "/".join((bucket.partition("@")[0], *self.url.split("/")[3:]))

    def _put_new(self, content: bytes) -> bool:
        from obstore.exceptions import AlreadyExistsError, BaseError

        assert self.access
        bucket, _, key = self._key.partition("/")
        try:
            self.access.conditional(bucket).put(key, content, mode="create")
        except AlreadyExistsError:
            return False
        except (BaseError, OSError) as error:
            raise self.failure(error) from None
        return True

    def _unlink(self) -> None:
        if self.local:
            self.local.unlink(missing_ok=True)
            return
        with self.reached() as (fs, key), suppress(FileNotFoundError):
            fs.delete_file(key)

    def _listing(self, *, recursive: bool) -> list[tuple[str, Any]]:
        from pyarrow.fs import FileSelector

        with self.reached() as (fs, key):
            found = fs.get_file_info(FileSelector(key, allow_not_found=True, recursive=recursive))
        return [(info.path[len(key) + 1 :], info) for info in found]


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync(folder.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _link(draft: Path, file: Path) -> bool:
    try:
        file.hardlink_to(draft)
    except OSError:
        if file.exists():
            return False
        # Some file systems have no hard links. There the caller's lock must keep others out.
        draft.rename(file)
    _sync(file.parent)
    return True


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []


def _walk(folder: str, prefix: str) -> Iterator[File]:
    for entry in _entries(folder):
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(entry.path, f"{prefix}{entry.name}/")
        else:
            with suppress(FileNotFoundError):
                status = entry.stat(follow_symlinks=False)
                yield File(prefix + entry.name, status.st_mtime, status.st_size)
