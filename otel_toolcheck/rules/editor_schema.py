"""The JSON Schema of a contract file, for editors."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from otel_toolcheck.rules.language import ContractSet


class _ForEditors(GenerateJsonSchema):
    """A key that may be left out may not be null."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        generated = super().default_schema(schema)
        return {key: value for key, value in generated.items() if (key, value) != ("default", None)}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def editor_schema() -> str:
    schema = ContractSet.model_json_schema(schema_generator=_ForEditors)
    return (
        json.dumps({"$schema": _ForEditors.schema_dialect, **schema, "title": "toolcheck contracts"}, indent=2) + "\n"
    )
