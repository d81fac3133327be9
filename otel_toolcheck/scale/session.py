"""Starting Spark, and turning its failures into errors that name the cause."""

import contextlib
import os
import re
import shutil
import sys
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

from otel_toolcheck.errors import Exit, ToolcheckError, missing_extra

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_LOOPBACK = "127.0.0.1"
_ON_THIS_MACHINE = {"spark.driver.host": _LOOPBACK, "spark.driver.bindAddress": _LOOPBACK, "spark.ui.enabled": "false"}
# What a task holds of its input at once.
_ARROW_BATCH_BYTES = 8 << 20
_OWN_ERROR = re.compile(r"^otel_toolcheck\.errors\.ToolcheckError: (.*?)(?:\n\n|\n\tat |\Z)", re.MULTILINE | re.DOTALL)
_ANY_ERROR = re.compile(r"^(?:: |Caused by: )?([\w.]+(?:Error|Exception): .*)", re.MULTILINE)


class SparkFailedError(ToolcheckError):
    exit_status = Exit.NOT_JUDGED


@contextlib.contextmanager
def spark_session(master: str) -> Iterator["SparkSession"]:
    """The process's session if it has one, else a new one that ends with the block."""
    try:
        import pyarrow  # noqa: F401
        from py4j.protocol import Py4JError  # type: ignore[import-untyped,import-not-found,unused-ignore]
        from pyspark.errors import PySparkException
        from pyspark.sql import SparkSession
    except ImportError:
        raise missing_extra("--spark", "spark") from None
    with warnings.catch_warnings(), contextlib.ExitStack() as stack:
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # nothing here uses pandas
        try:
            spark = SparkSession.getActiveSession() or stack.enter_context(_start(master))
        except (Py4JError, PySparkException) as error:
            raise ToolcheckError(f"--spark {master}: Spark did not start: {_reason(error)}") from None
        spark.conf.set("spark.sql.execution.arrow.maxBytesPerBatch", str(_ARROW_BATCH_BYTES))
        try:
            yield spark
        except (Py4JError, PySparkException) as error:
            if own := _OWN_ERROR.search(str(error)):
                raise ToolcheckError(own[1].strip()) from None
            raise SparkFailedError(f"Spark failed: {_reason(error)}") from None
        spark.catalog.clearCache()


def _start(master: str) -> "SparkSession":
    from pyspark.sql import SparkSession

    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=os.path.join(home, "bin") if home else None):
        raise ToolcheckError("--spark needs Java 17 or later: put java on the PATH, or set JAVA_HOME to its folder")
    builder = SparkSession.builder.master(master).appName("toolcheck")
    options = {"spark.ui.showConsoleProgress": str(sys.stderr.isatty())}
    if memory := os.environ.get("TOOLCHECK_MEMORY"):
        options["spark.executorEnv.TOOLCHECK_MEMORY"] = memory
    if master.startswith("local"):
        options |= _ON_THIS_MACHINE
        os.environ.setdefault("SPARK_LOCAL_IP", _LOOPBACK)
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    for key, value in options.items():
        builder = builder.config(key, value)
    spark: SparkSession = builder.getOrCreate()
    return spark


def _reason(error: Exception) -> str:
    text = str(error).strip()
    named = _ANY_ERROR.findall(text)
    return str(named[-1]) if named else text.partition("\n")[0]
