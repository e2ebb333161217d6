"""The locked rules and the classes that every learner inherits from the rule base it replaces.

A locked rule stays on its level, with the attributes and classes that it needs, even if the new
data lacks such a class. Its conditions count towards `max_conditions`. A locked rule that would
have another meaning among the new rules is an error. Classes keep their colours and comments.

A disabled rule arrives as a locked one. It never fires, so it fits among weighted rules and covers.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rulekb.errors import OptionError, RulekbError
from rulekb.learners.examples import bind_attributes, bind_classes, find_name_index, merge_names
from rulekb.model import Attribute, ClassDefinition, ImageSpec, Level, Match, Rule, RuleBase
from rulekb.model.rulebase import filter_tested_attributes
from rulekb.model.training import Examples

_MAX_RANGE_RATIO = 4  # Value ranges that differ by this factor or more are in different units.


@dataclass(frozen=True)
class LockedRules:
    """The locked rules with their attributes, by level.

    `template` is the new rule base without levels. It declares all the classes.
    """

    template: RuleBase
    levels: tuple[Level, ...] = ()

    @property
    def rules(self) -> tuple[Rule, ...]:
        return tuple(rule for level in self.levels for rule in level.rules)

    @property
    def condition_count(self) -> int:
        return sum(len(rule.leaf_selectors) for rule in self.rules)

    def get_remaining_budget(self, max_conditions: int) -> int:
        """Return how many of `max_conditions` are left for new rules."""
        return max(0, max_conditions - self.condition_count)

    def get_level(self, index: int) -> Level:
        """Return the locked rules and their attributes on the level at `index`, if any."""
        return self.levels[index] if index < len(self.levels) else Level()

    def append_level(self, rulebase: RuleBase, level: Level) -> RuleBase:
        """Append `level` to `rulebase`, with the locked rules and attributes of that level."""
        locked_level = self.get_level(len(rulebase.levels))
        attributes = {a.name: a for a in (*level.attributes, *locked_level.attributes)}
        level = replace(level, attributes=tuple(attributes.values()), rules=locked_level.rules)
        return replace(rulebase, levels=(*rulebase.levels, level))

    def bind_examples(self, examples: Examples) -> Examples:
        """Recode a table's `examples` to the attributes and classes of the locked rules."""
        try:
            examples = bind_attributes(examples, self.get_level(0).attributes)
        except RulekbError as error:
            raise RulekbError(f"the locked rules do not fit the table: {error.cause}") from None
        return bind_classes(examples, self.template.class_names)


def extract_locked_rules(
    keep: RuleBase | None,
    template: RuleBase,
    max_conditions: int | None,
    max_levels: int | None = 1,
    columns: Sequence[str] | None = None,
) -> LockedRules:
    """Extract the locked rules of `keep` for a method that learns up to `max_levels` levels.

    `template` has no levels. It holds the data's classes, the matching mode and the image spec.
    Raises `RulekbError` if a locked rule is incompatible with it, or `max_conditions` is exceeded.
    A disabled rule that tests anything but a table's `columns` is left out.
    """
    if keep is None:
        return LockedRules(template)
    for index, level in enumerate(keep.levels):
        is_too_deep = max_levels is not None and index >= max_levels
        for rule in level.rules:
            if rule.locked and (reason := _describe_conflict(rule, keep, template, is_too_deep)):
                state, remedy = ("disabled", "delete") if rule.disabled else ("locked", "unlock")
                raise RulekbError(
                    f"the {state} rule {rule.name!r} {reason}; "
                    f"{remedy} it, or learn into another file"
                )
    template = replace(template, classes=_merge_classes(keep, template))
    if columns is not None:
        absent = {a.name for a in keep.attributes if find_name_index(a.name, columns) is None}
        keep = keep.map_rules(
            lambda r: None if r.disabled and absent & {s.attribute for s in r.leaf_selectors} else r
        )
    rules = [rule for rule in keep.rules if rule.locked]
    levels = [
        Level(
            tuple(
                adapt_to_classes(attribute, template)
                for attribute in filter_tested_attributes(level.attributes, rules)
            ),
            tuple(rule for rule in level.rules if rule.locked),
        )
        for level in keep.levels
    ]
    while levels and not levels[-1].rules:
        levels.pop()
    locked = LockedRules(template, tuple(levels))
    if max_conditions is not None and locked.condition_count > max_conditions:
        raise OptionError(
            f"the disabled and locked rules alone have {locked.condition_count} conditions, "
            f"more than the limit of {max_conditions}; raise `max_conditions` or remove some"
        )
    return locked


def extract_table_rules(
    title: str,
    examples: Examples,
    keep: RuleBase | None,
    max_conditions: int | None,
    match: Match = Match.EVIDENCE,
) -> LockedRules:
    """Call `extract_locked_rules` for a rule base named `title` that is learned from a table."""
    if not examples.attributes:
        raise RulekbError("there is no column to learn from besides the target")
    template = RuleBase(title, tuple(map(ClassDefinition, examples.classes)), (), match)
    columns = [attribute.name for attribute in examples.attributes]
    return extract_locked_rules(keep, template, max_conditions, columns=columns)


def adapt_to_classes(attribute: Attribute, rulebase: RuleBase) -> Attribute:
    """Update a nominal image `attribute`, which holds an earlier level's labels, to new classes."""
    if rulebase.image and attribute.values:
        return replace(attribute, values=rulebase.class_names)
    return attribute


def _describe_conflict(
    rule: Rule, keep: RuleBase, template: RuleBase, is_too_deep: bool
) -> str | None:
    if keep.image and not template.image:
        return "is for images, not for a table"
    if template.image and not keep.image:
        return "is for a table, not for images"
    if is_too_deep:
        return "is on a level that this method does not have"
    if rule.disabled and (keep.image and keep.image.bands) == (
        template.image and template.image.bands
    ):
        return None
    if template.match is Match.EVIDENCE and any(c.weight is None for c in rule.conclusions):
        return "belongs among covers, and this method learns weighted rules"
    if template.match is not Match.EVIDENCE and any(c.weight is not None for c in rule.conclusions):
        return "belongs among weighted rules, and this method learns covers"
    return describe_image_mismatch(keep.image, template.image)


def describe_image_mismatch(old: ImageSpec | None, new: ImageSpec | None) -> str | None:
    """Return why a threshold for `old` images would mean something else on `new` ones, or None."""
    if old is None or new is None:
        return None
    if old.bands != new.bands:
        return f"is for the bands {', '.join(old.bands)}, and these are {', '.join(new.bands)}"
    if old.equalise != new.equalise:
        return "is for images with another equalisation than this method uses"
    range_ratio = (old.high - old.low) / (new.high - new.low)
    has_same_units = 1 / _MAX_RANGE_RATIO < range_ratio < _MAX_RANGE_RATIO
    # Equalisation spreads the values over the range, so any change of the range moves them all.
    if not has_same_units or (new.equalise and (old.low, old.high) != (new.low, new.high)):
        return f"is for values from {old.low:g} to {old.high:g}, not {new.low:g} to {new.high:g}"
    return None


def _merge_classes(keep: RuleBase, template: RuleBase) -> tuple[ClassDefinition, ...]:
    """Return the classes of `template`, plus those of `keep` that are still referenced.

    A table's classes keep their old order. Image classes are ordered and numbered by the masks.
    """
    old_classes = {definition.name: definition for definition in keep.classes}
    referenced = _find_referenced_classes(keep)
    if template.image:
        present = [
            replace(new, colour=new.colour or old.colour, remarks=old.remarks)
            if (old := old_classes.get(new.name))
            else new
            for new in template.classes
        ]
        absent = [
            replace(old, number=None) if old.number in template.class_numbers else old
            for old in keep.classes
            if old.name in referenced and old.name not in template.class_names
        ]
        return (*present, *absent)
    if keep.image:
        return template.classes
    retained = [
        name
        for name in old_classes
        if name in referenced or find_name_index(name, template.class_names) is not None
    ]
    names, _ = merge_names(retained, template.class_names)
    return tuple(old_classes.get(name) or ClassDefinition(name) for name in names)


def _find_referenced_classes(keep: RuleBase) -> set[str | None]:
    """Return every name that a statement which survives relearning may use as a class name."""
    rules = [rule for rule in keep.rules if rule.locked or rule.always]
    names = {keep.otherwise, *(test.label for test in keep.tests)}
    if keep.regions:
        rules += keep.regions.rules
        names |= {str(dict(step.options)["class"]) for step in keep.regions.steps}
    names |= {conclusion.class_name for rule in rules for conclusion in rule.conclusions}
    names |= {name for cost in keep.costs for name in (cost.actual, cost.called)}
    names |= {name for a in keep.attributes for name in (*a.raises, *a.lowers)}
    names |= {bounds.class_name for bounds in keep.unknown.envelopes}
    if keep.image:
        names |= {str(value) for rule in rules for s in rule.leaf_selectors for value in s.values}
    recipes = (a.recipe for a in filter_tested_attributes(keep.attributes, rules) if a.recipe)
    calls = (call for recipe in recipes for call in recipe.list_calls())
    return names | {str(value) for call in calls for key, value in call.options if key == "class"}
