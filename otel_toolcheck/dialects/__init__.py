"""Reading spans from any emitter. Each family's attribute names appear only in its own file."""

from otel_toolcheck.dialects.reader import Reader, is_genai, kind_of

__all__ = ["Reader", "is_genai", "kind_of"]
