"""The jars of Delta Lake and of the object stores, fetched once with pyspark's Ivy."""

import importlib.util
import os
import subprocess
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from xml.sax.saxutils import quoteattr

from cdc_assets.machine.cache import cache_dir, populate
from cdc_assets.machine.java import find_java
from cdc_assets.model.errors import CdcError

DELTA_VERSION = "4.4.1"

_DELTA_SPARK = "delta-spark_4.2_2.13"
DELTA_PACKAGE = f"io.delta:{_DELTA_SPARK}:{DELTA_VERSION}"
_UNITY_VERSION = "0.6.0"

# delta-spark and those of its dependencies that Spark lacks. The other 27 would add 80 MB, and
# shadow Spark's own Jackson, Parquet and Hadoop with older ones.
_ARTIFACTS = (
    ("io.delta", _DELTA_SPARK, DELTA_VERSION),
    ("io.delta", "delta-storage", DELTA_VERSION),
    ("io.delta", "delta-kernel-api", DELTA_VERSION),
    ("io.delta", "delta-kernel-defaults", DELTA_VERSION),
    ("io.delta", "delta-kernel-unitycatalog", DELTA_VERSION),
    ("io.unitycatalog", "unitycatalog-client", _UNITY_VERSION),
    ("io.unitycatalog", "unitycatalog-hadoop", _UNITY_VERSION),
)

# That of Spark's own Hadoop. The other versions are the ones that it was built with.
_HADOOP_VERSION = "3.5.0"
_OPENSSL = ("org.wildfly.openssl", "wildfly-openssl", "2.2.5.Final")
_CONNECTORS = {
    "s3": (
        ("org.apache.hadoop", "hadoop-aws", _HADOOP_VERSION),
        ("software.amazon.awssdk", "bundle", "2.35.4"),
        ("software.amazon.s3.analyticsaccelerator", "analyticsaccelerator-s3", "1.3.1"),
    ),
    "gs": (("org.apache.hadoop", "hadoop-gcp", _HADOOP_VERSION),),
    "abfss": (("org.apache.hadoop", "hadoop-azure", _HADOOP_VERSION), _OPENSSL),
}
_TIMEOUT_SECONDS = 1800

Artifacts = Sequence[tuple[str, str, str]]


def delta_jars() -> list[Path]:
    """The jars for Spark's class path. Only the first call needs Java and the network."""
    return _jars(f"{_DELTA_SPARK}-{DELTA_VERSION}", _ARTIFACTS, "Delta Lake's jars")


def connector_jars(scheme: str) -> list[Path]:
    """Hadoop's connector for that object store. S3's is 700 MB."""
    artifacts = _CONNECTORS[scheme]
    return _jars(f"{artifacts[0][1]}-{_HADOOP_VERSION}", artifacts, f"the jars for {scheme}://")


def _jars(cache_name: str, artifacts: Artifacts, what: str) -> list[Path]:
    if supplied := os.environ.get("CDC_JARS_DIR"):
        return _supplied_jars(Path(supplied).expanduser().absolute(), _names(artifacts))
    folder = populate(cache_dir() / cache_name, partial(_fetch, artifacts, what))
    return [folder / name for name in _names(artifacts)]


def _names(artifacts: Artifacts) -> list[str]:
    return [f"{name}-{version}.jar" for _, name, version in artifacts]


def _supplied_jars(folder: Path, names: list[str]) -> list[Path]:
    jars = sorted(folder.glob("*.jar"))
    # By suffix, because Spark's own Ivy cache puts the group in front of each name.
    if missing := [name for name in names if not any(j.name.endswith(name) for j in jars)]:
        raise CdcError(
            "no_jars",
            f"CDC_JARS_DIR is {folder}, which lacks {', '.join(missing)}.",
            "Put those jars from Maven Central there, or unset CDC_JARS_DIR to have them fetched.",
        )
    return jars


def _fetch(artifacts: Artifacts, what: str, folder: Path) -> None:
    names = _names(artifacts)
    java = find_java() / "bin" / "java"
    mirror = os.environ.get("CDC_MAVEN_REPOSITORY")
    log = folder / "ivy.log"
    with tempfile.TemporaryDirectory(dir=folder) as scratch, log.open("w") as output:
        work = Path(scratch)
        (work / "ivysettings.xml").write_text(_settings(mirror))
        (work / "ivy.xml").write_text(_module(artifacts))
        command: list[str | Path] = [java, "-jar", spark_jar("ivy"), "-cache", work / "cache"]
        command += ["-settings", "ivysettings.xml", "-ivy", "ivy.xml"]
        command += ["-retrieve", "[artifact]-[revision].[ext]"]
        try:
            status = subprocess.run(
                command,
                cwd=work,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                timeout=_TIMEOUT_SECONDS,
            ).returncode
        except subprocess.TimeoutExpired:
            status = 1
        if status != 0 or not all((work / name).is_file() for name in names):
            # A mirror's URL may hold a password, so the message names only the variable.
            origin = "CDC_MAVEN_REPOSITORY" if mirror else "Maven Central"
            raise CdcError(
                "no_jars",
                f"Could not fetch {what} from {origin}. Ivy's log is {log}.",
                "Check the network, or set CDC_MAVEN_REPOSITORY to a mirror's URL, "
                "or set CDC_JARS_DIR to a folder that holds the jars.",
            )
        for name in names:
            (work / name).rename(folder / name)
    log.unlink()


def spark_jar(name: str) -> Path:
    # Importing pyspark would cost half a second.
    spec = importlib.util.find_spec("pyspark")
    for package in (spec and spec.submodule_search_locations) or ():
        for jar in Path(package, "jars").glob(f"{name}-[0-9]*.jar"):
            return jar
    raise CdcError(
        "no_jars",
        f"The installed pyspark has no {name} jar.",
        "Install the full pyspark package, or set CDC_JARS_DIR to a folder that holds the jars.",
    )


def _settings(mirror: str | None) -> str:
    root = f"root={quoteattr(mirror)}" if mirror else ""
    return f"""<ivysettings>
      <settings defaultResolver="maven"/>
      <resolvers><ibiblio name="maven" m2compatible="true" usepoms="false" {root}/></resolvers>
    </ivysettings>"""


def _module(artifacts: Artifacts) -> str:
    dependencies = "".join(
        f'<dependency org="{group}" name="{name}" rev="{version}" transitive="false"/>'
        for group, name, version in artifacts
    )
    return f"""<ivy-module version="2.0">
      <info organisation="cdc-assets" module="jars"/>
      <dependencies>{dependencies}</dependencies>
    </ivy-module>"""
