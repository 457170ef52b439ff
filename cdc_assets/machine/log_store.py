"""Our Delta log store for S3, built once with the Java compiler that pyspark ships.

Delta's own checks that a version is free and then writes it, so two writers can both win. No
setting makes Hadoop's plain `create` conditional: only its builder does that.
"""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

from cdc_assets.machine.cache import cache_dir, populate
from cdc_assets.machine.jars import delta_jars, spark_jar
from cdc_assets.machine.java import find_java
from cdc_assets.model.errors import CdcError

LOG_STORE_KEY = "spark.delta.logStore.s3a.impl"
LOG_STORE = "cdc_assets.ConditionalLogStore"

_SOURCE = Path(__file__).with_name("ConditionalLogStore.java")
_JAR = "cdc-assets-log-store.jar"


def log_store_jar() -> Path:
    digest = hashlib.sha256(_SOURCE.read_bytes()).hexdigest()[:12]
    return populate(cache_dir() / f"log-store-{digest}", _build) / _JAR


def _build(folder: Path) -> None:
    jars = [*delta_jars(), *map(spark_jar, ("janino", "commons-compiler", "hadoop-client-api"))]
    class_path, classes = os.pathsep.join(map(str, jars)), folder / "classes"
    classes.mkdir()
    command: list[str | Path] = [find_java() / "bin" / "java", "-cp", class_path]
    command += ["org.codehaus.commons.compiler.samples.CompilerDemo"]
    command += ["-classpath", class_path, "-d", classes, _SOURCE]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode != 0 or not any(classes.rglob("*.class")):
        raise CdcError(
            "no_jars",
            f"Could not build the log store for S3: {(done.stderr or done.stdout).strip()[:500]}",
            "Check that the installed pyspark is the full package.",
        )
    Path(shutil.make_archive(str(classes), "zip", classes)).rename(folder / _JAR)
