"""Loading contracts that are to be run on a store: rules/loading.py, with DuckDB's check of each user's SQL file."""

from otel_toolcheck.checking.user_sql import check_sql
from otel_toolcheck.rules.language import ContractSet
from otel_toolcheck.rules.loading import Part, Source, merged, read_parts


def load_contracts(*sources: Source) -> ContractSet:
    """The contracts of all sources as one set. Raises ToolcheckError with the file and line of every problem."""
    return merged(load_parts(*sources))


def load_parts(*sources: Source) -> list[Part]:
    """As load_contracts(), with each source kept apart, beside its document."""
    return read_parts(sources, check_sql)
