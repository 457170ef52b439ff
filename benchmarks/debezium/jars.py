"""The peers' jars, resolved once with pyspark's Ivy into the product's cache."""

import hashlib
import os
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from xml.sax.saxutils import quoteattr

from cdc_assets.machine.cache import cache_dir, populate
from cdc_assets.machine.jars import delta_jars, spark_jar
from cdc_assets.machine.java import find_java
from cdc_assets.model.errors import CdcError

KAFKA_VERSION = "4.4.0"
DEBEZIUM_VERSION = "3.7.1.Final"
_SPARK_VERSION = "4.2.0"
_LOG4J_VERSION = "2.26.1"

# Each class path's roots, which bring their dependencies along.
_ROOTS = {
    "kafka": (
        f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}",
        f"org.apache.kafka:connect-runtime:{KAFKA_VERSION}",
        f"org.apache.logging.log4j:log4j-core:{_LOG4J_VERSION}",
        f"org.apache.logging.log4j:log4j-slf4j-impl:{_LOG4J_VERSION}",
    ),
    "postgresql": (f"io.debezium:debezium-connector-postgres:{DEBEZIUM_VERSION}",),
    "mysql": (f"io.debezium:debezium-connector-mysql:{DEBEZIUM_VERSION}",),
    "spark-kafka": (f"org.apache.spark:spark-sql-kafka-0-10_2.13:{_SPARK_VERSION}",),
}


def prepare() -> None:
    """Fetch every jar, so that no route does so on the clock."""
    delta_jars()
    with ThreadPoolExecutor() as pool:
        list(pool.map(_folder, _ROOTS))


def _folder(name: str) -> Path:
    """The jars of Kafka and Connect, of Spark's Kafka source, or of one database's connector."""
    roots = _ROOTS[name]
    digest = hashlib.sha256(repr(roots).encode()).hexdigest()[:12]
    return populate(cache_dir() / f"peer-{name}-{digest}", partial(_resolve, roots))


def kafka_jars() -> list[Path]:
    return sorted(_folder("kafka").glob("*.jar"))


def connect_jars(kind: str) -> list[Path]:
    """Kafka's jars, and those of the connector's that Kafka lacks in any version."""
    kafka = kafka_jars()
    present = set(map(_artifact, kafka))
    return kafka + [j for j in sorted(_folder(kind).glob("*.jar")) if _artifact(j) not in present]


def streaming_jars() -> list[Path]:
    """Those that Spark lacks."""
    lacking = ("spark-sql-kafka", "spark-token-provider", "kafka-clients", "commons-pool2")
    return _named("spark-kafka", *lacking)


def driver_jars(kind: str) -> list[Path]:
    """The JDBC driver that Debezium uses."""
    return _named(kind, "postgresql-", "mysql-connector-j-")


def _artifact(jar: Path) -> str:
    return re.split(r"-\d", jar.name)[0]


def _resolve(roots: tuple[str, ...], folder: Path) -> None:
    # The product's own resolver reads no POMs, so it cannot follow dependencies.
    mirror = os.environ.get("CDC_MAVEN_REPOSITORY")
    root = f"root={quoteattr(mirror)}" if mirror else ""
    dependencies = "".join(
        f'<dependency org="{group}" name="{name}" rev="{version}" conf="default->default"/>'
        for group, name, version in (coordinates.split(":") for coordinates in roots)
    )
    log = folder / "ivy.log"
    with tempfile.TemporaryDirectory(dir=folder) as scratch, log.open("w") as output:
        Path(scratch, "ivysettings.xml").write_text(
            '<ivysettings><settings defaultResolver="maven"/><resolvers>'
            f'<ibiblio name="maven" m2compatible="true" {root}/></resolvers></ivysettings>'
        )
        Path(scratch, "ivy.xml").write_text(
            '<ivy-module version="2.0"><info organisation="cdc-assets" module="peer"/>'
            f"<dependencies>{dependencies}</dependencies></ivy-module>"
        )
        command: list[str | Path] = [find_java() / "bin" / "java", "-XX:TieredStopAtLevel=1"]
        command += ["-jar", spark_jar("ivy"), "-cache", Path(scratch, "cache")]
        command += ["-settings", "ivysettings.xml", "-ivy", "ivy.xml", "-types", "jar", "bundle"]
        command += ["-retrieve", "../[artifact]-[revision](-[classifier]).[ext]"]
        status = subprocess.call(
            command, cwd=scratch, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    if status != 0:
        raise CdcError(
            "no_jars",
            f"Could not fetch {', '.join(roots)}. Ivy's log is {log}.",
            "Check the network, or set CDC_MAVEN_REPOSITORY to a mirror's URL.",
        )
    log.unlink()


def _named(name: str, *prefixes: str) -> list[Path]:
    return sorted(jar for jar in _folder(name).glob("*.jar") if jar.name.startswith(prefixes))
