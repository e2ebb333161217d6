"""The rounding, ordering and naming of learned rules."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from rulekb.model import Rule
from rulekb.model.pixels import Array

BACKING_SUFFIX = "_upheld"
"""Appended to the name of a locked rule, for the rule that is added to back it."""


def round_weight(weight: float) -> float:
    """Round `weight` to the two decimals of a rule file. The result is never a negative zero."""
    return round(float(weight), 2) + 0.0


def round_priors(priors: Array, classes: Sequence[str]) -> tuple[tuple[str, float], ...]:
    """Centre the log `priors` on zero, round them, and pair them with the names in `classes`."""
    return tuple(zip(classes, map(round_weight, priors - priors.mean()), strict=True))


def sort_rules(rules: Iterable[Rule], classes: Sequence[str]) -> list[Rule]:
    """Sort `rules` in the order of `classes`, and within a class by descending J-measure."""
    return sorted(
        rules, key=lambda rule: (classes.index(rule.class_name), -dict(rule.stats).get("j", 0))
    )


def name_rules(rules: Iterable[Rule], reserved_names: Collection[str] = ()) -> tuple[Rule, ...]:
    """Name each of `rules` `<class>_<n>`, with the next `n` that avoids `reserved_names`.

    Spaces in class names become underscores, so that the rule names need no quotes.
    """
    counts: Counter[str] = Counter()
    named_rules = []
    for rule in rules:
        name, stem = None, "_".join(rule.class_name.split())
        while name is None or name in reserved_names:
            counts[stem] += 1
            name = f"{stem}_{counts[stem]}"
        named_rules.append(replace(rule, name=name))
    return tuple(named_rules)


def make_unique_name(name: str, used_names: Collection[str], suffix: str) -> str:
    """Append `suffix` to `name` until the result is not one of `used_names`."""
    while name in used_names:
        name += suffix
    return name
