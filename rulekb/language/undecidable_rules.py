"""The rules that a missing input can leave undecided, found without running them."""

from collections import defaultdict

from rulekb.model import Group, Match, Op, Origin, Rule, RuleBase, Selector, flatten_conditions
from rulekb.model.dependencies import build_dependency_graph
from rulekb.model.intervals import holds_on_missing


def group_undecidable_rules(rulebase: RuleBase) -> dict[str, list[Rule]]:
    """Map each input to the rules through which its absence could make the label unknown.

    An input is omitted if the file provides for its absence: it is `required`, a test expects
    `unknown` without it, or an `always` rule gives a class without it.
    """
    attributes, graph = rulebase.attributes, build_dependency_graph(rulebase)
    for attribute in attributes:
        if attribute.origin is Origin.TOTAL or attribute.default is not None:
            graph[attribute.name] = []  # It has a value unless one of its own rules is undecided.

    def collect_inputs(names: set[str]) -> set[str]:
        queue = list(names)
        for name in queue:
            queue += set(graph[name]).difference(queue)
        return set(queue)

    required = {a.name for a in attributes if a.required}
    handled = collect_inputs(required)
    for test in rulebase.tests:
        omitted = {a.name for a in attributes if dict(test.given).get(a.name) is None}
        if test.label == "unknown" and not omitted & required:
            handled |= omitted
    rules_by_input = defaultdict(list)
    for rule in sorted(rulebase.enabled_rules, key=lambda rule: not rule.always):
        # A strict class rule that fails leaves a gap, which learned covers have by design.
        needs_values = (
            rule.always
            or rule.assignments
            or rulebase.otherwise is not None
            or (rulebase.match is Match.STRICT and not rule.stamp)
        )
        selectors = [c for c in rule.selectors if isinstance(c, Selector)]
        leaves = flatten_conditions(
            c for c in rule.selectors if needs_values or isinstance(c, Group)
        )
        guarded = collect_inputs({s.attribute for s in selectors if s.missing and s.op is Op.NE})
        if rule.affects_scores and rulebase.match is Match.STRICT and rulebase.otherwise is None:
            guarded = set()
        tested = collect_inputs({s.attribute for s in leaves if not s.missing})
        for name in tested - guarded - handled:
            rules_by_input[name].append(rule)
        if rule.always and len(rule.selectors) == len(selectors) == 1:
            handled |= collect_inputs({s.attribute for s in selectors if holds_on_missing(s)})
    return rules_by_input
