"""Files split over Spark. A shard is one partition: an ordinary store that holds its runs whole."""

import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil, isqrt
from typing import Any, TypeVar

import pyarrow as pa
from duckdb import DuckDBPyConnection as Connection
from pyspark import AccumulatorParam, StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from otel_toolcheck.scale import tasks
from otel_toolcheck.scale.places import Place
from otel_toolcheck.scale.tasks import BLOBS, PIECES, Batches
from otel_toolcheck.sources.source import ReadReport

T = TypeVar("T")

# Of the files as they are stored, which is mostly compressed.
_SHARD_BYTES = 128 << 20


@dataclass(frozen=True)
class Shards:
    spark: SparkSession
    stores: DataFrame  # kept on the executors' disks; Spark lands a lost one again
    numbers: list[int]  # of the shards that hold anything

    def map(self, work: Callable[[Connection, int], Batches], schema: pa.Schema, only: int | None = None) -> DataFrame:
        """The rows that `work` makes of each shard's store and number."""
        stores = self.stores if only is None else self.stores.where(self.stores["shard"] == only)
        return _mapped(stores, partial(tasks.on_store, work), schema)

    def ask(
        self,
        question: Callable[[Connection], T],
        *,
        only: int | None = None,
        merge: Callable[[list[T]], T] | None = None,
    ) -> list[T]:
        """Each shard's answer, which must be small. With `merge`, the executors first make them fewer."""
        answers = self.map(partial(_answer, question), BLOBS, only)
        if merge and (groups := isqrt(len(self.numbers))) > 1:
            answers = _mapped(answers.repartitionById(groups, "shard"), partial(_merged, merge), BLOBS)
        return [pickle.loads(row["blob"]) for row in answers.collect()]


class _ByFile(AccumulatorParam[dict[str, ReadReport]]):  # type: ignore[misc,unused-ignore]
    """A file that is read again is still counted once."""

    def zero(self, value: dict[str, ReadReport]) -> dict[str, ReadReport]:
        return {}

    def addInPlace(self, value1: dict[str, ReadReport], value2: dict[str, ReadReport]) -> dict[str, ReadReport]:
        value1.update(value2)
        return value1


def land_shards(
    spark: SparkSession, files: Sequence[Place], chosen: Mapping[str, str], *, conversations: bool
) -> tuple[Shards, dict[str, ReadReport]]:
    """Read, shuffle and land. Also gives the report of each file that could not be read whole."""
    context = spark.sparkContext
    count = int(context.getConf().get("spark.sql.shuffle.partitions", "0")) or max(
        context.defaultParallelism, ceil(sum(file.size or 0 for file in files) / _SHARD_BYTES)
    )
    spark.conf.set("spark.sql.shuffle.partitions", str(count))
    faulty, listed = context.accumulator(dict[str, ReadReport](), _ByFile()), context.broadcast(list(files))
    numbers = spark.range(0, len(files), 1, max(1, min(len(files), count)))
    pieces = _mapped(numbers, lambda batches: tasks.read(listed.value, faulty.add, batches), PIECES)
    pieces = pieces.repartition(count, "trace_id").sortWithinPartitions("trace_id", "place")
    if conversations:
        # Only a whole trace shows its conversation: the id may be on one span, or in a log event.
        pieces = _mapped(pieces, partial(tasks.route, chosen, count), PIECES)
        pieces = pieces.repartitionById(count, "shard").sortWithinPartitions("trace_id", "place")
    stores = _mapped(pieces, partial(tasks.land, chosen, count), BLOBS).persist(StorageLevel.DISK_ONLY)
    landed = sorted({row["shard"] for row in stores.select("shard").distinct().collect()})
    return Shards(spark, stores, landed), faulty.value


def _mapped(frame: DataFrame, task: Callable[[Any], Any], schema: pa.Schema) -> DataFrame:
    return frame.mapInArrow(task, from_arrow_schema(schema))


def _answer(question: Callable[[Connection], object], connection: Connection, shard: int) -> Batches:
    return tasks.batched(BLOBS, [(shard, pickle.dumps(question(connection)))])


def _merged(merge: Callable[[list[Any]], object], batches: Batches) -> Batches:
    answers = [pickle.loads(blob) for batch in batches for blob in batch["blob"].to_pylist()]
    return tasks.batched(BLOBS, [(0, pickle.dumps(merge(answers)))] if answers else [])
