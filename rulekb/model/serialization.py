"""Conversion between the model and JSON types, shared by the store and the JSON export.

The keys written here are part of the file formats, and so are the names of the dataclass fields
that `_DETAIL_CODECS` and `asdict` use as keys.
"""

from collections.abc import Callable
from dataclasses import asdict, fields
from typing import Any, NamedTuple

from rulekb.model.attributes import Attribute, Mutability, Origin, Profile, Recipe
from rulekb.model.comments import NO_COMMENTS, Comments, InlineComment
from rulekb.model.formulas import Formula
from rulekb.model.rulebase import (
    Cost,
    ImageSpec,
    NoveltyBounds,
    PixelSize,
    RuleBase,
    RuleTest,
    UnknownTests,
)
from rulekb.model.rules import Assignment, Condition, Group, Op, Rule, Selector, Span

FORMAT_VERSION = 2
"""The format of every rule file, database and JSON export that this release writes."""

JsonObject = dict[str, Any]


def recipe_to_dict(recipe: Recipe) -> JsonObject:
    return {
        "name": recipe.name,
        "inputs": [*map(recipe_to_dict, recipe.inputs)],
        "options": {name: _scalar_to_json(value) for name, value in recipe.options},
    }


def recipe_from_dict(data: JsonObject) -> Recipe:
    inputs = tuple(map(recipe_from_dict, data["inputs"]))
    return Recipe(data["name"], inputs, tuple(data["options"].items()))


def condition_to_dict(condition: Condition) -> JsonObject:
    if isinstance(condition, Group):
        return {"count": condition.count, "members": [*map(condition_to_dict, condition.members)]}
    return {
        "attribute": condition.attribute,
        "relation": condition.op.value,
        "values": [
            {"low": _scalar_to_json(value.low), "high": _scalar_to_json(value.high)}
            if isinstance(value, Span)
            else _scalar_to_json(value)
            for value in condition.values
        ],
        "missing": bool(condition.missing),
    } | ({"ramp": float(condition.ramp)} if condition.ramp else {})


def condition_from_dict(data: JsonObject) -> Condition:
    if "count" in data:
        return Group(data["count"], tuple(map(condition_from_dict, data["members"])))
    return _selector_from_dict(data)


def _selector_from_dict(data: JsonObject) -> Selector:
    values = tuple(Span(**value) if isinstance(value, dict) else value for value in data["values"])
    ramp = data.get("ramp") or 0
    return Selector(data["attribute"], Op(data["relation"]), values, bool(data["missing"]), ramp)


def image_spec_to_dict(spec: ImageSpec) -> JsonObject:
    return {
        "bands": list(spec.bands),
        "low": float(spec.low),
        "high": float(spec.high),
        "grid": int(spec.grid),
        "equalise": bool(spec.equalise),
    } | details_to_dict(spec)


def image_spec_from_dict(data: JsonObject) -> ImageSpec:
    return ImageSpec(
        tuple(data["bands"]),
        data["low"],
        data["high"],
        data["grid"],
        data["equalise"],
        **details_from_dict(ImageSpec, data),
    )


def comments_to_dict(comments: Comments) -> JsonObject | None:
    if comments == NO_COMMENTS:
        return None
    return {
        "apart": [list(paragraph) for paragraph in comments.apart],
        "above": list(comments.above),
        "inside": [[inline.selectors, inline.text, inline.own_line] for inline in comments.inside],
        "after": comments.after,
    }


def comments_from_dict(data: JsonObject | None) -> Comments:
    if data is None:
        return NO_COMMENTS
    inside = tuple(InlineComment(*inline) for inline in data["inside"])
    return Comments(tuple(data["above"]), data["after"], inside, tuple(map(tuple, data["apart"])))


def unknown_tests_to_dict(
    tests: UnknownTests, encode_comments: Callable[[Comments], object] = comments_to_dict
) -> JsonObject:
    return {
        "no_evidence": tests.no_evidence,
        "envelopes": [
            {
                "class": bounds.class_name,
                "selectors": [*map(condition_to_dict, bounds.selectors)],
                "tolerance": bounds.tolerance,
                "comment": encode_comments(bounds.remarks),
            }
            for bounds in tests.envelopes
        ],
        "steps": [*map(recipe_to_dict, tests.steps)],
    }


def unknown_tests_from_dict(data: JsonObject) -> UnknownTests:
    envelopes = tuple(
        NoveltyBounds(
            bounds["class"],
            tuple(map(_selector_from_dict, bounds["selectors"])),
            bounds["tolerance"],
            comments_from_dict(bounds["comment"]),
        )
        for bounds in data["envelopes"]
    )
    return UnknownTests(data["no_evidence"], envelopes, tuple(map(recipe_from_dict, data["steps"])))


def rule_test_to_dict(
    test: RuleTest, encode_comments: Callable[[Comments], object] = comments_to_dict
) -> JsonObject:
    return {
        "name": test.name,
        "given": dict(test.given),
        "label": test.label,
        "expected": dict(test.expected),
        "comment": encode_comments(test.remarks),
    }


def _rule_test_from_dict(data: JsonObject) -> RuleTest:
    return RuleTest(
        data["name"],
        tuple(data["given"].items()),
        data["label"],
        tuple(data["expected"].items()),
        comments_from_dict(data["comment"]),
    )


def _formula_to_json(term: Formula | float | str) -> Any:
    if isinstance(term, Formula):
        return {"op": term.op, "operands": [*map(_formula_to_json, term.operands)]}
    return _scalar_to_json(term)


def _formula_from_json(data: Any) -> Any:
    if isinstance(data, dict):
        return Formula(data["op"], tuple(map(_formula_from_json, data["operands"])))
    return data


def _profile_from_dict(data: JsonObject) -> Profile:
    return Profile(data["rows"], tuple(map(tuple, data["shares"])))


def _scalar_to_json(value: float | str) -> float | str:
    """Convert `value`, which may be a NumPy scalar, to a built-in type."""
    return str(value) if isinstance(value, str) else float(value)


class _Codec(NamedTuple):
    """The functions that convert one field to JSON types and back."""

    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


def _make_dataclass_codec(cls: type) -> _Codec:
    return _Codec(asdict, lambda data: cls(**data))


def _make_tuple_codec(item_codec: _Codec) -> _Codec:
    return _Codec(
        lambda items: list(map(item_codec.encode, items)),
        lambda items: tuple(map(item_codec.decode, items)),
    )


_SCALAR = _Codec(lambda value: value, lambda value: value)
_NAMES = _Codec(list, tuple)
_DETAIL_CODECS: dict[type, dict[str, _Codec]] = {
    ImageSpec: {
        "chosen": _NAMES,
        "value_type": _SCALAR,
        "pixel_size": _make_dataclass_codec(PixelSize),
    },
    Attribute: {
        "formula": _Codec(_formula_to_json, _formula_from_json),
        "origin": _Codec(str, Origin),
        "default": _SCALAR,
        "required": _SCALAR,
        "raises": _NAMES,
        "lowers": _NAMES,
        "change": _Codec(str, Mutability),
        "seen": _Codec(asdict, _profile_from_dict),
    },
    Rule: {
        "assignments": _make_tuple_codec(_make_dataclass_codec(Assignment)),
        "always": _SCALAR,
        "because": _SCALAR,
        "regional": _SCALAR,
    },
    RuleBase: {
        "otherwise": _SCALAR,
        "costs": _make_tuple_codec(_make_dataclass_codec(Cost)),
        "tests": _make_tuple_codec(_Codec(rule_test_to_dict, _rule_test_from_dict)),
    },
}
"""The optional fields of each class. An entry here is enough to store and export a new field."""
_DEFAULTS = {cls: {field.name: field.default for field in fields(cls)} for cls in _DETAIL_CODECS}


def details_to_dict(instance: ImageSpec | Attribute | Rule | RuleBase) -> JsonObject:
    """Encode the optional fields of `instance` that differ from their defaults."""
    return {
        name: codec.encode(value)
        for name, codec in _DETAIL_CODECS[type(instance)].items()
        if (value := getattr(instance, name)) != _DEFAULTS[type(instance)][name]
    }


def details_from_dict(cls: type, data: JsonObject | None) -> dict[str, Any]:
    """Decode the optional fields of `cls` in `data` to keyword arguments. Ignore other keys."""
    codecs = _DETAIL_CODECS[cls]
    return {
        name: codecs[name].decode(value) for name, value in (data or {}).items() if name in codecs
    }
