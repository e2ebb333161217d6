"""Describe how derived attributes got their values, down to the inputs."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from rulekb.language.printer import format_assignment, format_formula
from rulekb.model import Attribute, Origin, Rule
from rulekb.model.explanation import Check, Derivation, GroupCheck, RuleTrace, Value
from rulekb.names import join_names
from rulekb.views.phrases import format_attribute_value, format_checked_value


def list_active_rules(derivation: Derivation) -> list[RuleTrace]:
    """Return the traces of the rules in `derivation` that fired or are undecided."""
    return [trace for trace in derivation.rules if trace.fired or trace.undecided]


def list_derived_dependencies(
    chain: Mapping[str, Derivation], checks: Iterable[Check | GroupCheck]
) -> list[str]:
    """Return the derived attributes in `chain` that `checks` depend on, breadth first."""
    names = list(dict.fromkeys(check.selector.attribute for check in _flatten_checks(checks)))
    for name in names:  # The list grows while it is traversed.
        if derivation := chain.get(name):
            members = (check for trace in list_active_rules(derivation) for check in trace.members)
            tested = (check.selector.attribute for check in _flatten_checks(members))
            dependencies = dict.fromkeys((*derivation.operands, *tested))
            names += [dependency for dependency in dependencies if dependency not in names]
    return [name for name in names if name in chain]


@dataclass(frozen=True)
class DerivationFormatter:
    """Formats the derivations in `chain`. Each `name` is that of a derived attribute."""

    chain: Mapping[str, Derivation]
    attributes: Mapping[str, Attribute]

    def format_sentence(self, name: str) -> str:
        """Return text like `points is 2: +1 as urea is 9 (renal); +1 as age is 70 (old).`"""
        traces = list_active_rules(self.chain[name])
        rules = "; ".join(self._format_rule(name, trace) for trace in traces)
        causes = ", ".join(filter(None, (rules, self.format_origin(name))))
        # A subordinate clause follows a comma, and a list of effects follows a colon.
        starts_with_clause = (
            traces and traces[0].members and not self._format_effect(name, traces[0])
        )
        return f"{self.format_value(name)}{',' if starts_with_clause else ':'} {causes}."

    def format_value(self, name: str) -> str:
        """Return, for example, `points is 2`."""
        return self._format_operand(name, self.chain[name].value)

    def format_origin(self, name: str) -> str:
        """Return the formula with its operands, or the default unless a rule certainly fired."""
        attribute, derivation = self.attributes[name], self.chain[name]
        if attribute.formula:
            operands = join_names(
                self._format_operand(*item) for item in derivation.operands.items()
            )
            return format_formula(attribute.formula) + (operands and f", where {operands}")
        if not list_active_rules(derivation):
            return f"{'' if attribute.default is None else 'its default, as '}no rule for it fires"
        if attribute.origin is Origin.TOTAL or any(trace.fired for trace in derivation.rules):
            return ""
        return f"or else {format_attribute_value(attribute.default, attribute)}"

    def format_assignments(self, name: str, rule: Rule) -> str:
        """Return what `rule` assigns to the attribute: `points +1`, or `pressure = low`."""
        return ", ".join(
            format_assignment(assignment, self.attributes)
            for assignment in rule.assignments
            if assignment.attribute == name
        )

    def _format_operand(self, name: str, value: Value) -> str:
        span = self.chain[name].span if name in self.chain else None
        return f"{name} is {format_attribute_value(value, self.attributes[name], span)}"

    def _format_effect(self, name: str, trace: RuleTrace) -> str:
        """Return a total's increment or an undecided rule's value. Other effects are implied."""
        attribute = self.attributes[name]
        value = next(a.value for a in trace.rule.assignments if a.attribute == name)
        increment = f"{value:+g}" if attribute.origin is Origin.TOTAL else ""
        if trace.undecided:
            return f"perhaps {increment or format_attribute_value(value, attribute)}"
        return increment

    def _format_rule(self, name: str, trace: RuleTrace) -> str:
        checks = list(_flatten_checks(trace.members))
        decisive = [c for c in checks if (c.undecided if trace.undecided else c.holds)] or checks
        check_by_attribute = {check.selector.attribute: check for check in decisive}
        values = join_names(
            f"{tested} is {format_checked_value(check, self.attributes[tested])}"
            for tested, check in check_by_attribute.items()
        )
        phrases = (
            self._format_effect(name, trace),
            values and f"as {values}",
            f"({trace.rule.name})",
        )
        return " ".join(filter(None, phrases))


def _flatten_checks(checks: Iterable[Check | GroupCheck]) -> Iterator[Check]:
    for check in checks:
        yield from [check] if isinstance(check, Check) else _flatten_checks(check.members)
