import json

from jsonschema import Draft202012Validator

from rulekb.export.json import to_json
from rulekb.language.tokens import GRAMMARS
from tests.language.models import generate_rulebase

SCHEMA = json.loads((GRAMMARS / "rulebase.schema.json").read_text("utf-8"))


def forbid_extra_properties(schema):
    """Return a copy of `schema` that rejects any property that it does not describe."""
    if isinstance(schema, list):
        return [forbid_extra_properties(subschema) for subschema in schema]
    if not isinstance(schema, dict):
        return schema
    extra = {"additionalProperties": False} if isinstance(schema.get("required"), list) else {}
    return {key: forbid_extra_properties(subschema) for key, subschema in schema.items()} | extra


def test_every_export_conforms_to_the_schema():
    Draft202012Validator.check_schema(SCHEMA)
    validator = Draft202012Validator(forbid_extra_properties(SCHEMA))
    for seed in range(30):
        validator.validate(json.loads(to_json(generate_rulebase(seed))))
        validator.validate(json.loads(to_json(generate_rulebase(seed, extended=True))))


def test_a_rule_as_json(cli, tmp_path):
    (tmp_path / "a.rules").write_text(
        "attribute x: number class a\n# Why.\nrule r: if [x = 1..2, 5, ?] then a +2 (j: 0.5) @00000"
    )
    cli("export", tmp_path / "a.rules", "-o", output := tmp_path / "new" / "a.json")
    assert json.loads(output.read_text())["levels"][0]["rules"] == [
        {
            "name": "r",
            "selectors": [
                {
                    "attribute": "x",
                    "relation": "=",
                    "values": [{"low": 1, "high": 2}, 5],
                    "missing": True,
                }
            ],
            "conclusions": [{"class": "a", "weight": 2}],
            "statistics": {},
            "stale_statistics": {"j": 0.5},
            "locked": False,
            "disabled": False,
            "comment": "Why.",
        }
    ]
