"""Packs the Python code that workers run: ours, and that of other parties' sources."""

import hashlib
import importlib.util
import zipfile
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.metadata import entry_points
from pathlib import Path

from cdc_assets.machine.cache import cache_dir, populate


def code_archive() -> Path:
    """Named by its content, since a Spark takes each name once and may outlive an upgrade."""
    sources = entry_points(group="cdc_assets.sources")
    packages = {"cdc_assets", *(entry.module.partition(".")[0] for entry in sources)}
    files = {name: file.read_bytes() for p in sorted(packages) for name, file in _files(p)}
    digest = hashlib.sha256(repr(files).encode()).hexdigest()[:16]
    archive = f"cdc-assets-{digest}.zip"

    def pack(folder: Path) -> None:
        with zipfile.ZipFile(folder / archive, "w", zipfile.ZIP_DEFLATED) as packed:
            # Python finds a package that has no __init__.py only by its folder's own entry.
            for parent in sorted({p for name in files for p in Path(name).parents[:-1]}):
                packed.mkdir(parent.as_posix())
            for name, content in files.items():
                packed.writestr(name, content)

    return populate(cache_dir() / "code" / digest, pack) / archive


def _files(package: str) -> Iterator[tuple[str, Path]]:
    """None of a package with compiled parts, which cannot be imported from an archive."""
    if (spec := importlib.util.find_spec(package)) is None:
        return
    if spec.submodule_search_locations is None:
        if spec.origin and spec.origin.endswith(".py"):
            yield f"{package}.py", Path(spec.origin)
        return
    found = {
        f"{package}/{file.relative_to(folder).as_posix()}": file
        for folder in map(Path, spec.submodule_search_locations)
        for file in sorted(folder.rglob("*"))
        if file.is_file() and "__pycache__" not in file.parts
    }
    if not any(name.endswith(tuple(EXTENSION_SUFFIXES)) for name in found):
        yield from found.items()
