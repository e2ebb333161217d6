"""Which values are valid for an attribute's declared type, and where others withhold a label."""

from collections.abc import Iterable, Sequence

from rulekb.model.attributes import Attribute, AttributeType, Origin
from rulekb.model.rulebase import RuleBase
from rulekb.model.rules import Op, Selector, Span


def build_range_selector(attribute: Attribute) -> Selector:
    """Return a selector that holds where `attribute` has a value that its declaration allows.

    A range that is not required allows a missing value too. The selector does not reject fractions.
    """
    if attribute.is_categorical:
        return Selector(attribute.name, Op.EQ, attribute.values)
    if attribute.low is None or attribute.high is None:
        return Selector(attribute.name, Op.NE, (), missing=True)
    span = Span(attribute.low, attribute.high)
    return Selector(attribute.name, Op.EQ, (span,), not attribute.required)


def list_bounded_attributes(rulebase: RuleBase, attributes: Iterable[Attribute]) -> list[Attribute]:
    """Return those `attributes` that withhold the label if they fail `build_range_selector`.

    AQ declares the range of its training data as a scale for distances, which new data may exceed.
    The ranges of learned covers therefore bind only the attributes that are required.
    """
    bounded = [a for a in attributes if a.required or (a.low is not None and _is_measured(a))]
    if bounded and _has_learned_covers(rulebase):
        return [attribute for attribute in bounded if attribute.required]
    return bounded


def list_integer_attributes(attributes: Iterable[Attribute]) -> list[Attribute]:
    """Return those `attributes` for which a fraction withholds the label."""
    return [a for a in attributes if a.kind is AttributeType.INTEGER and _is_measured(a)]


def list_checked_attributes(rulebase: RuleBase, attributes: Sequence[Attribute]) -> list[Attribute]:
    """Return those `attributes` that withhold the label if their value does not fit their type."""
    checked = [*list_bounded_attributes(rulebase, attributes), *list_integer_attributes(attributes)]
    return list(dict.fromkeys(checked))


def _has_learned_covers(rulebase: RuleBase) -> bool:
    """Return whether a rule of `rulebase` has the statistic `t`, which AQ records."""
    return any("t" in dict(rule.stats) for rule in rulebase.rules)


def _is_measured(attribute: Attribute) -> bool:
    """Return whether `attribute` is a column of a table, or a formula."""
    return attribute.origin is Origin.INPUT and attribute.recipe is None
