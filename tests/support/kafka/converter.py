"""Kafka Connect's own JsonConverter."""

import base64
import os
import subprocess
from pathlib import Path

from benchmarks.debezium.jars import kafka_jars
from cdc_assets.machine.janino import compiled
from cdc_assets.machine.java import find_java


def through_converter(messages, *, schemas):
    """Each as it is once the converter has read and written it."""
    classes = compiled(Path(__file__).with_name("Converter.java"), kafka_jars())
    class_path = os.pathsep.join(map(str, [classes, *kafka_jars()]))
    done = subprocess.run(
        [find_java() / "bin" / "java", "-cp", class_path, "Converter", str(schemas).lower()],
        input=b"\n".join(map(base64.b64encode, messages)),
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode()
    return list(map(base64.b64decode, done.stdout.split()))
