"""Printing of the model as rule text, in the canonical layout and with its comments."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal

from rulekb.features.catalogue import RECIPES
from rulekb.features.region_schema import MeasurementAttribute, build_region_rulebase
from rulekb.language.checksums import toggle_definition_checksum
from rulekb.language.layout import (
    LINE_WIDTH,
    add_comments,
    append_commas,
    join_blocks,
    wrap_conditions,
    wrap_items,
)
from rulekb.language.literals import (
    format_day,
    format_label,
    format_name,
    format_number,
    format_weight,
    quote_string,
)
from rulekb.model import (
    Assignment,
    Attribute,
    AttributeType,
    ClassDefinition,
    Condition,
    Cost,
    Formula,
    ImageSpec,
    Mutability,
    NoveltyBounds,
    Origin,
    Recipe,
    Rule,
    RuleBase,
    RuleTest,
    Selector,
    Span,
)
from rulekb.model.attributes import Value
from rulekb.model.comments import NO_COMMENTS
from rulekb.model.rulebase import PIXEL_UNIT
from rulekb.model.serialization import FORMAT_VERSION

AttributesByName = Mapping[str, Attribute]

_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "^": 4}
_UNARY_PRECEDENCE = 3


def format_value(value: Value | Span, attribute: Attribute | None = None) -> str:
    """Format `value`. A number becomes a date if `attribute` is one, and None becomes `?`."""
    if value is None:
        return "?"
    if isinstance(value, Span):
        return f"{format_value(value.low, attribute)}..{format_value(value.high, attribute)}"
    if isinstance(value, str):
        return format_label(value)
    is_date = attribute and attribute.kind is AttributeType.DATE
    return format_day(value) if is_date else format_number(value)


def format_selector(selector: Selector, attribute: Attribute | None = None) -> str:
    """Format `selector`. Without its `attribute`, a date is printed as a number of days."""
    values = [format_value(value, attribute) for value in selector.values]
    if selector.ramp:
        values[0] += f" ± {format_number(selector.ramp)}"
    is_region_class = isinstance(attribute, MeasurementAttribute) and attribute.name == "class"
    name = "class" if is_region_class else format_name(selector.attribute)
    return f"[{name} {selector.op} {', '.join(values + ['?'] * selector.missing)}]"


def format_condition(condition: Condition, attributes: AttributesByName) -> str:
    """Format a selector or a group on one line."""
    if isinstance(condition, Selector):
        return format_selector(condition, attributes.get(condition.attribute))
    members = " ".join(format_condition(member, attributes) for member in condition.members)
    return f"{format_quantifier(condition.count)} ({members})"


def format_quantifier(count: int) -> str:
    """Return `none of`, `any of` or `N of` for a group's `count`."""
    return f"{('none', 'any')[count] if count < 2 else count} of"


def format_assignment(assignment: Assignment, attributes: AttributesByName) -> str:
    """Format `assignment` as `points +1` for a total, and otherwise as `grade = poor`."""
    name, value = assignment.attribute, assignment.value
    if attributes[name].origin is Origin.TOTAL:
        return f"{format_name(name)} {format_weight(float(value))}"
    return format_fact(name, value, attributes)


def format_fact(name: str, value: Value, attributes: AttributesByName) -> str:
    """Return `name = value` for one of `attributes`."""
    return f"{format_name(name)} = {format_value(value, attributes.get(name))}"


def format_formula(term: Formula | float | str, min_precedence: int = 0) -> str:
    """Format `term`, in parentheses if its precedence is below `min_precedence`."""
    if isinstance(term, str):
        return format_name(term)
    if not isinstance(term, Formula):
        precedence, text = _UNARY_PRECEDENCE if term < 0 else math.inf, format_number(term)
    elif term.op == "date":
        return format_day(float(str(term.operands[0])))
    elif term.op not in _PRECEDENCE:
        return f"{term.op}({', '.join(map(format_formula, term.operands))})"
    elif len(term.operands) == 1:
        precedence = _UNARY_PRECEDENCE
        text = term.op.strip("+") + format_formula(term.operands[0], _UNARY_PRECEDENCE)
    else:
        precedence = rank = _PRECEDENCE[term.op]
        # "^" is right-associative, and the other operators are left-associative.
        minimums = (rank + 1, _UNARY_PRECEDENCE) if term.op == "^" else (rank, rank + 1)
        text = f" {term.op} ".join(map(format_formula, term.operands, minimums))
    return f"({text})" if precedence < min_precedence else text


def format_misclassification(cost: Cost) -> str:
    """Return the clause of a `cost` statement that begins with `when`."""
    outcome = "missed" if cost.called is None else f"called {format_name(cost.called)}"
    return f"when {format_name(cost.actual)} is {outcome}"


def format_test(test: RuleTest, attributes: AttributesByName) -> str:
    """Format `test` with its comments."""
    inputs = [format_fact(name, value, attributes) for name, value in test.given]
    expected = [] if test.label is None else [format_name(test.label)]
    expected += [format_fact(name, value, attributes) for name, value in test.expected]
    lines = [
        f"test {format_name(test.name)}:",
        *_wrap_list("  given", inputs, 8),
        *wrap_items("  expect", append_commas(expected), 9),
    ]
    return join_blocks([add_comments(lines, test.remarks)])


def format_recipe(recipe: Recipe) -> str:
    """Format a recipe or a step on one line."""
    return f"{recipe.name}({', '.join(_format_arguments(recipe))})"


def format_attribute(attribute: Attribute) -> str:
    """Format the declaration of `attribute`, without comments."""
    return "\n".join(_format_attribute_lines(attribute))


def format_novelty_bounds(bounds: NoveltyBounds, attributes: AttributesByName) -> str:
    """Format an `unknown unless` statement with its comments."""
    header = f"unknown unless {format_name(bounds.class_name)}"
    selectors = _format_conditions(bounds.selectors, attributes)
    lines = wrap_conditions(header, "has", selectors, bounds.remarks.inside)
    lines.append(f"  tolerance {format_number(bounds.tolerance)}")
    return join_blocks([add_comments(lines, bounds.remarks)])


def format_image(spec: ImageSpec) -> str:
    """Format the `image` statement, without comments."""
    clauses = [
        *append_commas([format_name(band) for band in spec.bands]),
        f"range {format_number(spec.low)}..{format_number(spec.high)}",
        f"grid {spec.grid}",
        *["equalise"] * spec.equalise,
    ]
    if spec.chosen:
        clauses.append(f"chosen {', '.join(map(format_label, spec.chosen))}")
    if spec.value_type:
        clauses.append(f"type {format_name(spec.value_type)}")
    if size := spec.pixel_size:
        unit = format_name(size.unit)
        sides = (
            f"{format_number(side)} {unit}" for side in dict.fromkeys((size.width, size.height))
        )
        spacing = f" spacing {format_number(size.spacing)} {unit}" if size.spacing else ""
        clauses.append(f"pixel {' by '.join(sides)}{spacing}")
    return "\n".join(wrap_items("image bands", clauses, 2))


def get_testable_attributes(rulebase: RuleBase, regional: bool = False) -> dict[str, Attribute]:
    """Return by name the attributes of the levels or, if `regional`, of the region stage."""
    return (build_region_rulebase(rulebase) if regional else rulebase).attributes_by_name


def format_rule(rule: Rule, context: RuleBase | AttributesByName) -> str:
    """Format `rule` with its comments. `context` is its rule base or the attributes by name."""
    if isinstance(context, RuleBase):
        context = get_testable_attributes(context, rule.regional)
    flags = "locked " * rule.locked + "disabled " * rule.disabled + "always " * rule.always
    header = f"{flags}{'region ' * rule.regional}rule {format_name(rule.name)}:"
    conditions = _format_conditions(rule.selectors, context) or ["true"]
    conclusions = [
        format_name(c.class_name) + ("" if c.weight is None else f" {format_weight(c.weight)}")
        for c in rule.conclusions
    ]
    items = append_commas(conclusions + [format_assignment(a, context) for a in rule.assignments])
    if rule.stats:
        statistics = ", ".join(f"{name}: {format_number(value)}" for name, value in rule.stats)
        stamp = (
            rule.stamp and f" @{toggle_definition_checksum(rule.stamp, rule.selectors, context)}"
        )
        items.append(f"{'stale ' * rule.stale}({statistics}){stamp or ''}")
    lines = wrap_conditions(header, "if", conditions, rule.remarks.inside)
    lines += wrap_items("  then", items, 7)
    if rule.because is not None:
        lines.append(f"  because {quote_string(rule.because)}")
    return join_blocks([add_comments(lines, rule.remarks)])


def format_rulebase(rulebase: RuleBase) -> str:
    """Return the complete rule file of `rulebase`."""
    return join_blocks(_FilePrinter(rulebase).iter_blocks()) + "\n"


class _FilePrinter:
    """Yields a rule file as blocks of lines, which empty lines will separate."""

    def __init__(self, rulebase: RuleBase) -> None:
        self.rulebase = rulebase
        self.comments = dict(rulebase.remarks)
        self.attributes = rulebase.attributes_by_name

    def iter_blocks(self) -> Iterator[Sequence[str]]:
        rulebase, unknown = self.rulebase, self.rulebase.unknown
        yield add_comments([], self.comments.get("start", NO_COMMENTS))
        yield self._format_header()
        yield from self._iter_level_blocks()
        if rulebase.otherwise is not None:
            yield self._add_comments("otherwise", f"otherwise {format_name(rulebase.otherwise)}")
        yield [line for cost in rulebase.costs for line in self._format_cost(cost)]
        if unknown.no_evidence:
            yield self._add_comments("unknown", "unknown if no evidence")
        yield from ([format_novelty_bounds(b, self.attributes)] for b in unknown.envelopes)
        yield self._format_steps("unknown step", "unknown step", unknown.steps)
        yield from self._iter_region_blocks()
        yield from ([format_test(test, self.attributes)] for test in rulebase.tests)
        yield [
            line
            for attribute in rulebase.attributes
            for line in self._add_comments(f"seen {attribute.name}", *_format_profile(attribute))
        ]
        yield add_comments([], self.comments.get("end", NO_COMMENTS))

    def _add_comments(self, key: str, *lines: str) -> list[str]:
        """Return `lines` with the comments stored under `key`, or nothing if there are none."""
        return add_comments(lines, self.comments.get(key, NO_COMMENTS)) if lines else []

    def _format_header(self) -> list[str]:
        rulebase, lines = self.rulebase, [f"format {FORMAT_VERSION}"]
        if rulebase.title or "rulebase" in self.comments:
            lines += self._add_comments("rulebase", f"rulebase {quote_string(rulebase.title)}")
        lines += self._add_comments("match", f"match {rulebase.match}")
        if rulebase.image:
            lines += self._add_comments("image", format_image(rulebase.image))
        return lines

    def _iter_level_blocks(self) -> Iterator[Sequence[str]]:
        """A file with one level has no `level` line, and has its priors on the class lines."""
        levels, comments = self.rulebase.levels, self.comments
        has_sections = len(levels) > 1 or "level 1" in comments or "priors 1" in comments
        if has_sections:
            yield self._format_classes({})
        for number, level in enumerate(levels, 1):
            if has_sections:
                carry = f" carry {format_number(level.carry)}" if level.carry else ""
                yield self._add_comments(f"level {number}", f"level {number}{carry}")
            yield [
                line
                for attribute in level.attributes
                for line in add_comments(_format_attribute_lines(attribute), attribute.remarks)
            ]
            if has_sections:
                priors = [f"{format_name(name)} {format_weight(p)}" for name, p in level.priors]
                yield self._add_comments(f"priors {number}", *_wrap_list("priors", priors))
            else:
                yield self._format_classes(dict(level.priors))
            yield from ([format_rule(rule, self.attributes)] for rule in level.rules)
            final = [f"{format_name(name)} {format_number(score)}" for name, score in level.final]
            yield [
                *self._format_steps("step", f"step {number}", level.steps),
                *self._add_comments(f"final {number}", *_wrap_list("final", final)),
            ]

    def _iter_region_blocks(self) -> Iterator[Sequence[str]]:
        if (stage := self.rulebase.regions) is None:
            return
        has_unit = stage.unit != PIXEL_UNIT or "region lengths" in self.comments
        unit_lines = [f"region lengths in {format_name(stage.unit)}"] if has_unit else []
        yield [
            *self._add_comments("region lengths", *unit_lines),
            *self._format_steps("region step", "region step", stage.steps),
        ]
        for attribute in stage.attributes:
            yield add_comments([f"region {format_attribute(attribute)}"], attribute.remarks)
        attributes = get_testable_attributes(self.rulebase, regional=True)
        yield from ([format_rule(rule, attributes)] for rule in stage.rules)

    def _format_classes(self, priors: Mapping[str, float]) -> list[str]:
        classes = self.rulebase.classes
        return [line for c in classes for line in _format_class(c, priors.get(c.name))]

    def _format_cost(self, cost: Cost) -> list[str]:
        clause = format_misclassification(cost)
        return self._add_comments(f"cost {clause}", f"cost {format_number(cost.amount)} {clause}")

    def _format_steps(self, keyword: str, key_prefix: str, steps: Iterable[Recipe]) -> list[str]:
        return [
            line
            for number, step in enumerate(steps, 1)
            for line in self._add_comments(
                f"{key_prefix} {number}", f"{keyword} {format_recipe(step)}"
            )
        ]


def _wrap_list(prefix: str, items: Sequence[str], indent: int = 2) -> list[str]:
    return wrap_items(prefix, append_commas(items), indent) if items else []


def _format_profile(attribute: Attribute) -> list[str]:
    if attribute.seen is None:
        return []
    items = [
        f"{format_value(value, attribute)} {Decimal(format_number(fraction)).scaleb(2):f}%"
        for value, fraction in attribute.seen.shares
    ]
    return _wrap_list(f"seen {format_name(attribute.name)} in {attribute.seen.rows} rows:", items)


def _format_class(definition: ClassDefinition, prior: float | None) -> list[str]:
    line = f"class {format_name(definition.name)}"
    if definition.number is not None:
        line += f" number {definition.number}"
    if definition.colour is not None:
        line += f" colour {quote_string(definition.colour)}"
    if prior is not None:
        line += f" prior {format_weight(prior)}"
    return add_comments([line], definition.remarks)


def _format_arguments(recipe: Recipe) -> list[str]:
    options = (
        f"{name}={format_name(value) if isinstance(value, str) else format_number(value)}"
        for name, value in recipe.options
    )
    return [*map(format_recipe, recipe.inputs), *options]


def _format_recipe_clause(recipe: Recipe) -> str:
    """Return `= recipe`. If that is too long for a line, each argument gets its own line."""
    text = f"= {format_recipe(recipe)}"
    if len(text) + 2 <= LINE_WIDTH:
        return text
    separator = ",\n" + " " * (len(recipe.name) + 5)
    return f"= {recipe.name}({separator.join(_format_arguments(recipe))})"


def _format_attribute_lines(attribute: Attribute) -> list[str]:
    name, recipe = format_name(attribute.name), attribute.recipe
    clauses = [_format_recipe_clause(recipe)] if recipe else []
    if attribute.formula:
        clauses = [f"= {format_formula(attribute.formula)}"]
    omits_type = clauses and attribute.kind is AttributeType.NUMBER and attribute.low is None
    clauses = [*clauses, *_format_traits(attribute)]
    if omits_type or (recipe and recipe.name in RECIPES and RECIPES[recipe.name].returns_class):
        return wrap_items("attribute", [name, *clauses], 2)
    if attribute.is_categorical:
        keyword = "one of" if attribute.kind is AttributeType.NOMINAL else "ordered"
        categories = append_commas([*map(format_label, attribute.values)])
        return wrap_items(f"attribute {name}: {keyword}", categories + clauses, 2)
    return wrap_items("attribute", [f"{name}: {_format_numeric_type(attribute)}", *clauses], 2)


def _format_numeric_type(attribute: Attribute) -> str:
    keyword = "total" if attribute.origin is Origin.TOTAL else str(attribute.kind)
    if attribute.low is None or attribute.high is None:
        return keyword
    if attribute.kind is AttributeType.INTEGER:
        return f"{int(attribute.low)}..{int(attribute.high)}"
    return f"{keyword} {format_value(Span(attribute.low, attribute.high), attribute)}"


def _format_traits(attribute: Attribute) -> Iterator[str]:
    if attribute.default is not None:
        yield f"default {format_value(attribute.default, attribute)}"
    if attribute.required:
        yield "required"
    yield from (f"raises {format_name(name)}" for name in attribute.raises)
    yield from (f"lowers {format_name(name)}" for name in attribute.lowers)
    if attribute.change is not Mutability.FREE:
        yield attribute.change.value


def _format_conditions(
    conditions: Sequence[Condition], attributes: AttributesByName, indent: int = 5
) -> list[str]:
    """Format each of `conditions`. A group that is too long gets a line for each member."""
    texts = [format_condition(condition, attributes) for condition in conditions]
    for index, condition in enumerate(conditions):
        if not isinstance(condition, Selector) and indent + len(texts[index]) > LINE_WIDTH:
            separator = "\n" + " " * (indent + 2)
            members = separator.join(_format_conditions(condition.members, attributes, indent + 2))
            texts[index] = f"{format_quantifier(condition.count)} ({separator}{members})"
    return texts
