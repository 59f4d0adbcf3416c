"""A class data sharing (CDS) archive of Spark, which shortens each JVM's start by several seconds.

Usage: `class_archive DIRECTORY find|make`. It prints the archive's path, or nothing if there is none.
A JVM that cannot create an archive, or is given an incompatible one, runs without it.
"""

import os
import shutil
import sys
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from harness.runner.spark_settings import DRIVER_JAVA_OPTIONS, get_spark_class_path
from infra.system.files import open_atomic


def get_archive_path(directory: Path) -> Path:
    """Return the archive's path. An archive is valid for one Java binary and one copy of Spark's jars."""
    paths = [Path(os.environ["JAVA_HOME"], "bin", "java").resolve(), Path(get_spark_class_path()).parent]
    identity = " ".join(f"{path} {path.stat().st_mtime_ns}" for path in paths)
    return directory / f"{sha256(identity.encode()).hexdigest()[:16]}.jsa"


def create_archive(archive_path: Path) -> None:
    """Run a small Spark SQL and MLlib job in a JVM that dumps its loaded classes when it exits."""
    # Imported here because `find` runs before every sweep and needs none of them.
    from pyspark.ml.clustering import KMeans
    from pyspark.ml.functions import array_to_vector
    from pyspark.sql import SparkSession, functions

    dump_path = Path("classes.jsa")
    settings = {
        "spark.ui.enabled": "false",
        "spark.authenticate": "true",
        "spark.driver.extraClassPath": get_spark_class_path(),
        "spark.driver.extraJavaOptions": f"{DRIVER_JAVA_OPTIONS} -XX:ArchiveClassesAtExit={dump_path}",
    }
    with SparkSession.builder.master("local[1]").config(map=dict(settings)).getOrCreate() as spark:
        rows = spark.range(9).select(array_to_vector(functions.array("id")).alias("features")).cache()
        KMeans(maxIter=1, solver="block").fit(rows).transform(rows).collect()
        jvm = spark.sparkContext._gateway.proc  # type: ignore[union-attr]
    jvm.communicate()  # the JVM exits when its stdin closes
    if dump_path.exists():
        with dump_path.open("rb") as source, open_atomic(archive_path) as target:
            shutil.copyfileobj(source, target)


def main(directory: str, action: str) -> None:
    """Print the path of the archive in `directory`, if it exists. The action "make" creates it first."""
    archive_path = get_archive_path(Path(directory))
    with os.fdopen(os.dup(1), "w") as stdout:
        os.dup2(2, 1)  # the JVM prints every class that it skips
        if action == "make":
            with suppress(Exception):
                create_archive(archive_path)
        stdout.write(str(archive_path) if archive_path.exists() else "")


if __name__ == "__main__":
    main(*sys.argv[1:])
