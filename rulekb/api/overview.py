"""The contents of a rule base: summary counts, and the rules of a class or an attribute."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from graphlib import TopologicalSorter
from typing import Any

from rulekb import store
from rulekb.errors import RulekbError
from rulekb.features.catalogue import describe_feature
from rulekb.files import PathLike
from rulekb.model import Rule, RuleBase
from rulekb.model.colours import get_class_colours
from rulekb.model.dependencies import build_dependency_graph
from rulekb.names import find_closest_name, join_alternatives


def select_rules(rulebase: RuleBase, class_name: str | None, attribute: str | None) -> list[Rule]:
    """List the rules that support `class_name` and depend on `attribute`. None matches all."""
    rules = list(rulebase.all_rules)
    if class_name is not None:
        name = _resolve_declared_name("class", class_name, rulebase.class_names)
        rules = [rule for rule in rules if name in _list_supported_classes(rule)]
    if attribute is not None:
        graph = build_dependency_graph(rulebase)
        for derived in rulebase.regions.attributes if rulebase.regions else ():
            graph[derived.name] += derived.formula.names if derived.formula else ()
        region_rules = (rule for rule in rulebase.all_rules if rule.regional)
        region_names = set(graph).union(*graph.values(), *map(_list_attributes, region_rules))
        measurements = sorted(region_names - rulebase.attributes_by_name.keys())
        name = _resolve_declared_name(
            "attribute", attribute, [*rulebase.attributes_by_name, *measurements]
        )
        dependents = _collect_dependents(graph, name)
        rules = [
            rule
            for rule in rules
            if name in _list_attributes(rule)
            or any(selector.attribute in dependents for selector in rule.leaf_selectors)
        ]
    return rules


def build_overview(rulebase: RuleBase, path: PathLike | None) -> dict[str, Any]:
    """Return what `rulekb info --json` prints for `rulebase`, which was loaded from `path`."""
    rules, spec, unknown = rulebase.all_rules, rulebase.image, rulebase.unknown
    class_rules = [rule for rule in rules if rule.conclusions]
    rule_counts = Counter(rule.class_name for rule in class_rules)
    condition_counts = Counter(rule.class_name for rule in class_rules for _ in rule.leaf_selectors)
    attribute_counts = Counter(
        name for rule in rules for name in {selector.attribute for selector in rule.leaf_selectors}
    )
    unknown_tests = {"no evidence": unknown.no_evidence, "unlike its class": unknown.envelopes}
    colours = get_class_colours(rulebase.classes)
    source = store.find_last_source(path)
    return {
        "title": rulebase.title,
        "input": "images" if spec else "table",
        "image": spec
        and {
            "bands": list(spec.bands),
            "range": [spec.low, spec.high],
            "grid": spec.grid,
            "type": spec.value_type,
            "pixel_size": spec.pixel_size and asdict(spec.pixel_size),
        },
        "match": rulebase.match.value,
        "classes": list(rulebase.class_names),
        "rules": len(rules),
        "conditions": rulebase.condition_count,
        "conditions_per_class": rulebase.condition_count / max(len(rulebase.classes), 1),
        "locked": sum(rule.locked for rule in rules),
        "disabled": sum(rule.disabled for rule in rules),
        "stale": sum(rule.stale for rule in rules),
        "levels": len(rulebase.levels),
        "steps": [step.name for level in rulebase.levels for step in level.steps],
        "region_steps": [step.name for step in rulebase.regions.steps] if rulebase.regions else [],
        "region_rules": sum(rule.regional for rule in rules),
        "unknown": [name for name, is_declared in unknown_tests.items() if is_declared],
        "per_class": {
            name: {
                "number": number,
                "colour": colour,
                "rules": rule_counts[name],
                "conditions": condition_counts[name],
            }
            for name, number, colour in zip(
                rulebase.class_names, rulebase.class_numbers, colours, strict=True
            )
        },
        "attributes": [
            {
                "name": attribute.name,
                "kind": attribute.kind.value,
                "meaning": attribute.recipe and describe_feature(attribute.recipe),
                "rules": attribute_counts[attribute.name],
            }
            for attribute in rulebase.attributes
        ],
        "revisions": len(store.list_revisions(path)) if path and store.is_database(path) else 0,
        "data": source and {"path": source.path, "sha256": source.sha256, **source.options},
    }


def _collect_dependents(graph: dict[str, list[str]], name: str) -> set[str]:
    """Return `name` and the attributes that depend on it in the dependency `graph`."""
    dependents = {name}
    for derived_name in TopologicalSorter(graph).static_order():
        if dependents.intersection(graph.get(derived_name, ())):
            dependents.add(derived_name)
    return dependents


def _list_supported_classes(rule: Rule) -> set[str]:
    """Return the class of the first conclusion, and any other that gets a positive weight."""
    return {
        conclusion.class_name
        for index, conclusion in enumerate(rule.conclusions)
        if index == 0 or (conclusion.weight or 0) > 0
    }


def _list_attributes(rule: Rule) -> set[str]:
    """Return the names of the attributes that `rule` tests or assigns."""
    tested = {selector.attribute for selector in rule.leaf_selectors}
    return tested | {assignment.attribute for assignment in rule.assignments}


def _resolve_declared_name(kind: str, name: str, declared: Sequence[str]) -> str:
    """Find `name` in any letter case. The error suggests a similar name, or lists all of them."""
    closest = name if name in declared else find_closest_name(name, declared)
    if closest is not None and closest.casefold() == name.casefold():
        return closest
    advice = f"did you mean {closest!r}?" if closest else f"choose {join_alternatives(declared)}"
    raise RulekbError(f"there is no {kind} {name!r}; {advice}")
