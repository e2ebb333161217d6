"""Conversion between a rule base and the rows of the tables in `schema.TABLES`.

A row is a tuple of the table's columns without `revision`.
"""

import hashlib
import json
from collections import defaultdict
from typing import Any

from rulekb.model import (
    Attribute,
    AttributeType,
    ClassDefinition,
    Comments,
    Conclusion,
    Condition,
    Group,
    Level,
    Match,
    RegionStage,
    Rule,
    RuleBase,
)
from rulekb.model.serialization import (
    comments_from_dict,
    comments_to_dict,
    condition_from_dict,
    condition_to_dict,
    details_from_dict,
    details_to_dict,
    image_spec_from_dict,
    image_spec_to_dict,
    recipe_from_dict,
    recipe_to_dict,
    unknown_tests_from_dict,
    unknown_tests_to_dict,
)
from rulekb.store.schema import TABLES

Row = tuple[Any, ...]
RowsByTable = dict[str, list[Row]]

_JSON_ENCODER = json.JSONEncoder(ensure_ascii=False)
_TABLES_WITH_OPTIONAL_COLUMN = ("rulebases", "attributes", "rules", "selectors")


def compute_digest(rows: RowsByTable) -> str:
    """Return the SHA-256 digest that detects changes to `rows` by other programs.

    The file format defines the digest: an optional last column (`details` or `ramp`) counts
    only if it is not NULL.
    """
    tables = [
        [
            row[:-1] if name in _TABLES_WITH_OPTIONAL_COLUMN and row[-1] is None else row
            for row in rows[name]
        ]
        for name in TABLES
    ]
    return hashlib.sha256(json.dumps(tables).encode()).hexdigest()


def rulebase_to_rows(rulebase: RuleBase) -> RowsByTable:
    """Return the rows of each table for `rulebase`, sorted by primary key."""
    stages = list(enumerate(rulebase.stages, 1))
    attributes = ((number, a) for number, stage in stages for a in stage.attributes)
    rules = ((number, rule) for number, stage in stages for rule in stage.rules)
    rules_by_name = sorted(rulebase.all_rules, key=lambda rule: rule.name)
    return {
        "rulebases": [_encode_settings(rulebase)],
        "classes": [
            (position, c.name, c.number, c.colour, _encode_comments(c.remarks))
            for position, c in enumerate(rulebase.classes, 1)
        ],
        "levels": [(number, *_encode_level(stage)) for number, stage in stages],
        "attributes": [
            (position, level_number, *_encode_attribute(attribute))
            for position, (level_number, attribute) in enumerate(attributes, 1)
        ],
        "rules": [
            (position, level_number, *_encode_rule(rule))
            for position, (level_number, rule) in enumerate(rules, 1)
        ],
        "selectors": [
            (rule.name, position, *_encode_condition(condition))
            for rule in rules_by_name
            for position, condition in enumerate(rule.selectors, 1)
        ],
        "conclusions": [
            (rule.name, position, conclusion.class_name, _encode_real(conclusion.weight))
            for rule in rules_by_name
            for position, conclusion in enumerate(rule.conclusions, 1)
        ],
    }


def rulebase_from_rows(rows: RowsByTable) -> RuleBase:
    """Rebuild the rule base from the `rows` of one revision, sorted by primary key."""
    ((title, match, image, unknown, keyed_comments, details_json),) = rows["rulebases"]
    details = _decode_json(details_json) or {}
    levels, regions = _decode_levels(rows), None
    if (unit := details.get("region_unit")) is not None:  # The region stage is the last level.
        stage = levels.pop()
        regions = RegionStage(stage.attributes, stage.rules, steps=stage.steps, unit=unit)
    return RuleBase(
        title,
        tuple(
            ClassDefinition(name, number, colour, _decode_comments(comments))
            for _, name, number, colour, comments in rows["classes"]
        ),
        tuple(levels),
        Match(match),
        image and image_spec_from_dict(json.loads(image)),
        unknown_tests_from_dict(json.loads(unknown)),
        tuple((key, comments_from_dict(data)) for key, data in json.loads(keyed_comments).items()),
        regions=regions,
        **details_from_dict(RuleBase, details),
    )


def _encode_settings(rulebase: RuleBase) -> Row:
    details = details_to_dict(rulebase)
    if rulebase.regions:
        details["region_unit"] = rulebase.regions.unit
    return (
        rulebase.title,
        rulebase.match.value,
        _encode_json(rulebase.image and image_spec_to_dict(rulebase.image)),
        _encode_json(unknown_tests_to_dict(rulebase.unknown)),
        _encode_json({key: comments_to_dict(comments) for key, comments in rulebase.remarks}),
        _encode_json(details or None),
    )


def _encode_level(level: Level) -> Row:
    return (
        _encode_real(level.carry),
        _encode_json(dict(level.priors)),
        _encode_json([*map(recipe_to_dict, level.steps)]),
        _encode_json(dict(level.final)),
    )


def _decode_levels(rows: RowsByTable) -> list[Level]:
    conditions, conclusions = defaultdict(list), defaultdict(list)
    for rule_name, _, *columns in rows["selectors"]:
        conditions[rule_name].append(_decode_condition(*columns))
    for rule_name, _, class_name, weight in rows["conclusions"]:
        conclusions[rule_name].append(Conclusion(class_name, weight))
    attributes, rules = defaultdict(list), defaultdict(list)
    for _, level_number, *columns in rows["attributes"]:
        attributes[level_number].append(_decode_attribute(columns))
    for _, level_number, name, *columns in rows["rules"]:
        rules[level_number].append(_decode_rule(name, columns, conditions[name], conclusions[name]))
    return [
        Level(
            tuple(attributes[number]),
            tuple(rules[number]),
            tuple(json.loads(priors).items()),
            tuple(map(recipe_from_dict, json.loads(steps))),
            carry,
            tuple(json.loads(final).items()),
        )
        for number, carry, priors, steps, final in rows["levels"]
    ]


def _encode_attribute(attribute: Attribute) -> Row:
    return (
        attribute.name,
        attribute.kind.value,
        _encode_json(attribute.values or None),
        _encode_real(attribute.low),
        _encode_real(attribute.high),
        _encode_json(attribute.recipe and recipe_to_dict(attribute.recipe)),
        _encode_comments(attribute.remarks),
        _encode_json(details_to_dict(attribute) or None),
    )


def _decode_attribute(columns: list[Any]) -> Attribute:
    name, kind, values, low, high, recipe, comments, details = columns
    return Attribute(
        name,
        AttributeType(kind),
        tuple(_decode_json(values) or ()),
        low,
        high,
        recipe and recipe_from_dict(json.loads(recipe)),
        _decode_comments(comments),
        **details_from_dict(Attribute, _decode_json(details)),
    )


def _encode_rule(rule: Rule) -> Row:
    return (
        rule.name,
        rule.class_name if rule.conclusions else None,
        int(rule.locked),
        int(rule.disabled),
        _encode_json(dict(rule.stats)),
        rule.stamp,
        int(rule.stale),
        _encode_comments(rule.remarks),
        _encode_json(details_to_dict(rule) or None),
    )


def _decode_rule(
    name: str, columns: list[Any], conditions: list[Condition], conclusions: list[Conclusion]
) -> Rule:
    _, locked, disabled, statistics, stamp, _, comments, details = columns
    return Rule(
        name,
        tuple(conditions),
        tuple(conclusions),
        tuple(json.loads(statistics).items()),
        stamp,
        bool(locked),
        bool(disabled),
        _decode_comments(comments),
        **details_from_dict(Rule, _decode_json(details)),
    )


def _encode_condition(condition: Condition) -> Row:
    """A group has no attribute, a relation such as `2 of`, and its members as operands."""
    data = condition_to_dict(condition)
    if isinstance(condition, Group):
        return None, f"{condition.count} of", _encode_json(data["members"]), 0, None
    operands = _encode_json(data["values"])
    return data["attribute"], data["relation"], operands, int(data["missing"]), data.get("ramp")


def _decode_condition(
    attribute: str | None, relation: str, operands: str, missing: bool, ramp: float | None
) -> Condition:
    if attribute is None:
        members = tuple(map(condition_from_dict, json.loads(operands)))
        return Group(int(relation.removesuffix(" of")), members)
    return condition_from_dict(
        {
            "attribute": attribute,
            "relation": relation,
            "values": json.loads(operands),
            "missing": missing,
            "ramp": ramp,
        }
    )


def _encode_real(value: float | None) -> float | None:
    """Return `value` as SQLite reads it back, so that the digest matches. -0.0 becomes 0.0."""
    return None if value is None else float(value) + 0.0


def _encode_json(value: object) -> str | None:
    return None if value is None else _JSON_ENCODER.encode(value)


def _decode_json(text: str | None) -> Any:
    return None if text is None else json.loads(text)


def _encode_comments(comments: Comments) -> str | None:
    return _encode_json(comments_to_dict(comments))


def _decode_comments(text: str | None) -> Comments:
    return comments_from_dict(_decode_json(text))
