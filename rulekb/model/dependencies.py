"""Dependencies between attributes. The parser rejects cycles, so a topological order exists."""

from collections import defaultdict
from collections.abc import Iterable
from graphlib import TopologicalSorter

from rulekb.model.attributes import Attribute
from rulekb.model.rulebase import RuleBase
from rulekb.model.rules import Rule, Selector


def build_dependency_graph(rulebase: RuleBase) -> dict[str, list[str]]:
    """Map each derived attribute to the attributes that its formula or its enabled rules read."""
    graph: dict[str, list[str]] = defaultdict(list)
    for attribute in rulebase.attributes:
        if attribute.formula:
            graph[attribute.name] += attribute.formula.names
    for rule in rulebase.enabled_rules:
        for assignment in rule.assignments:
            graph[assignment.attribute] += (selector.attribute for selector in rule.leaf_selectors)
    return graph


def group_selectors_by_attribute(
    rulebase: RuleBase, closed_set: bool = False
) -> dict[str, list[Selector]]:
    """Group the selectors of the enabled rules and, unless `closed_set`, the novelty bounds."""
    selectors = [selector for rule in rulebase.enabled_rules for selector in rule.leaf_selectors]
    if not closed_set:
        selectors += (s for bounds in rulebase.unknown.envelopes for s in bounds.selectors)
    groups = defaultdict(list)
    for selector in selectors:
        groups[selector.attribute].append(selector)
    return groups


def collect_formula_operands(rulebase: RuleBase) -> set[str]:
    """Return the names of the attributes that any formula reads."""
    return {name for a in rulebase.attributes if a.formula for name in a.formula.names}


def resolve_dependencies(rulebase: RuleBase, names: Iterable[str]) -> tuple[Attribute, ...]:
    """Return the attributes in `names` and their transitive dependencies.

    Input attributes come first, in declaration order. Derived ones follow in topological order.
    """
    graph = build_dependency_graph(rulebase)
    subgraph: dict[str, list[str]] = {}
    pending = sorted(names)
    while pending:
        if (name := pending.pop()) not in subgraph:
            subgraph[name] = graph.get(name, [])
            pending += subgraph[name]
    derived = {a.name: a for a in rulebase.attributes if a.is_derived}
    inputs = (a for a in rulebase.attributes if a.name in subgraph and not a.is_derived)
    order = TopologicalSorter(subgraph).static_order()
    return (*inputs, *(derived[name] for name in order if name in derived))


def find_input_attributes(rulebase: RuleBase, rules: Iterable[Rule]) -> tuple[Attribute, ...]:
    """Return the columns that `rules` read, directly or through derived attributes."""
    names = {selector.attribute for rule in rules for selector in rule.leaf_selectors}
    return tuple(a for a in resolve_dependencies(rulebase, names) if not a.is_derived)


def find_label_dependencies(rulebase: RuleBase, closed_set: bool = False) -> tuple[Attribute, ...]:
    """Return every attribute that can affect a row's label, ordered as by `resolve_dependencies`.

    With `closed_set`, novelty bounds and `required` attributes do not count.
    """
    rules = (rule for rule in rulebase.enabled_rules if rule.conclusions)
    names = {selector.attribute for rule in rules for selector in rule.leaf_selectors}
    if not closed_set:
        names |= {s.attribute for bounds in rulebase.unknown.envelopes for s in bounds.selectors}
        names |= {attribute.name for attribute in rulebase.attributes if attribute.required}
    return resolve_dependencies(rulebase, names)
