"""The JSON Schema of cdk.json, for editors. It holds each value's form; rules that join values need the resolver."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from fleet.resolver.overrides import OVERRIDES_KEY
from fleet.resolver.shape import CDK_KEY
from fleet.settings.context import Settings
from fleet.settings.helm import HelmSettings
from fleet.systems import SYSTEMS
from fleet.tables import gco

# The newest draft that editors support in full.
_DIALECT = "http://json-schema.org/draft-07/schema#"
_COMMENT_KEY = "^_comment"


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        block = super().model_schema(schema)
        if schema["cls"] is HelmSettings:
            # None stands for a system that is absent, and cannot be written.
            block["properties"] = {key: value["anyOf"][0] for key, value in block["properties"].items()}
        return {**block, "patternProperties": {_COMMENT_KEY: {}}}

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchemaValue:
        """The schema of a mapping. Pydantic's own would accept a key that breaks the pattern, with any value."""
        keys, values = (self.generate_inner(part) for part in (schema["keys_schema"], schema["values_schema"]))
        names = {"propertyNames": {"pattern": f"{keys['pattern']}|{_COMMENT_KEY}"}} if "pattern" in keys else {}
        return {"type": "object", **names, "additionalProperties": values, "patternProperties": {_COMMENT_KEY: {}}}


def config_schema() -> dict[str, Any]:
    context = Settings.model_json_schema(ref_template="#/definitions/{model}", schema_generator=_Generator)
    definitions = context.pop("$defs")
    context["patternProperties"][CDK_KEY] = {}
    context["properties"][OVERRIDES_KEY] |= {
        "type": ["array", "string", "null"],
        "items": {"enum": sorted({*SYSTEMS, *gco.HELM_KEYS})},
    }
    return {
        "$schema": _DIALECT,
        "title": "cdk.json for Muster",
        "type": "object",
        "required": ["context"],
        # All other keys are CDK's.
        "properties": {"app": {"type": "string", "description": "The command that `cdk` runs."}, "context": context},
        "definitions": definitions,
    }
