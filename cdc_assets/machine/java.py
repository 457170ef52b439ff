"""A Java that Spark can run on."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from cdc_assets.machine import conda
from cdc_assets.machine.cache import is_populated
from cdc_assets.model.errors import CdcError

SUPPORTED_VERSIONS = (17, 21, 25)

_NEED = "Spark needs Java 17, 21 or 25"
_INSTALL = "Install one (on Debian or Ubuntu:  apt install openjdk-17-jre-headless)"
_SPEC = "openjdk=17"


def find_java() -> Path:
    """A value for JAVA_HOME: from $JAVA_HOME, else PATH, else the cache. Never downloads."""
    if chosen := os.environ.get("JAVA_HOME"):
        version = java_version(Path(chosen))
        if version in SUPPORTED_VERSIONS:
            return Path(chosen).absolute()
        holds = "no Java" if version is None else f"Java {version}"
        raise CdcError(
            "no_java",
            f"JAVA_HOME is {chosen}, which holds {holds}. {_NEED}.",
            "Point JAVA_HOME at one of those, or unset it to use the java on PATH.",
        )

    found = "none was found"
    if home := _home_on_path():
        version = java_version(home)
        if version in SUPPORTED_VERSIONS:
            return home
        if version is not None:
            found = f"the one on PATH is Java {version}"
    if is_populated(prefix := conda.prefix_of(_SPEC)):
        return _home_in(prefix)
    raise CdcError("no_java", f"{_NEED}, and {found}.", f"{_INSTALL}, or set JAVA_HOME.")


def ensure_java() -> Path:
    """As `find_java`, but where that fails, fetch Java 17. The caller sets JAVA_HOME to it."""
    try:
        return find_java()
    except CdcError:
        return _home_in(conda.install(_SPEC, f"Or install Java yourself: {_NEED}."))


def java_version(home: Path) -> int | None:
    """The major version of the Java in `home`, or None if there is none."""
    java = home / "bin" / "java"
    if not os.access(java, os.X_OK):
        return None
    try:
        release = (home / "release").read_text(errors="replace")
    except OSError:
        release = ""
    # Java 8 calls itself 1.8.
    match = re.search(r'^JAVA_VERSION="(?:1\.)?(\d+)', release, re.MULTILINE) or re.search(
        r"java\.specification\.version = (?:1\.)?(\d+)", _properties(java)
    )
    return int(match[1]) if match else None


def _home_on_path() -> Path | None:
    if not (found := shutil.which("java")):
        return None
    java = Path(found).resolve()
    if os.access(java.parent.parent / "release", os.R_OK):
        return java.parent.parent
    # A shim, such as macOS's or a version switcher's: only running it tells where it leads.
    match = re.search(r"java\.home = (.+)", _properties(Path(found)))
    return Path(match[1]) if match else None


def _properties(java: Path) -> str:
    try:
        return subprocess.run(
            [java, "-XshowSettings:properties", "-version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=20,
        ).stderr
    except (OSError, subprocess.TimeoutExpired):
        return ""


def _home_in(prefix: Path) -> Path:
    return (prefix / "bin" / "java").resolve().parent.parent
