"""Limits on input, and the errors for input that is invalid or too large."""

from otel_toolcheck.errors import ToolcheckError

MIB = 1 << 20

# One request to the receiver, after decompression. The OTLP specification advises this figure.
MAX_BODY_BYTES = 64 * MIB
# One line, JSON document or protobuf message in a file. A file may hold any number of them.
MAX_RECORD_BYTES = 256 * MIB
# Spans, attributes, events and other list items in one request, and in one record of a file. Held in memory, each
# takes up to 350 bytes. A batch of 8,192 spans with 128 attributes each has about a million.
MAX_BODY_PARTS = 2_000_000
MAX_RECORD_PARTS = 10_000_000
# A file with so many bad records in a row is something else, and is not read further.
MAX_BAD_IN_A_ROW = 10_000
# Lists and maps inside one another in one attribute. Protobuf's parser stops by itself at about 30 maps.
MAX_NESTING = 64
# Each stored span carries its resource and scope, so a small request could otherwise fill the memory with copies.
MAX_REPEATED_BYTES = 512 * MIB
# The year 2255: short of the end of a signed 64-bit integer, so that SQL can still add to a time.
MAX_TIME_NS = 9 * 10**18


class DecodeError(ToolcheckError):
    """Input that cannot be read. `lines_in` counts the line breaks before the fault, where that is known."""

    def __init__(self, message: str, lines_in: int = 0) -> None:
        super().__init__(message)
        self.lines_in = lines_in


class TooLargeError(ToolcheckError):
    def __init__(self, limit: int) -> None:
        size = f"{limit // MIB} MiB" if limit % MIB == 0 else f"{limit:,} bytes"
        super().__init__(f"larger than the limit of {size}")


def too_deep() -> DecodeError:
    return DecodeError(f"nested too deep: the limit is {MAX_NESTING} levels in one attribute")
