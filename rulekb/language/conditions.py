"""Reading of rules, novelty bounds and their selectors, checked against the declarations.

Each `read_` function reports its errors to the scope, and returns None if there are any.
"""

import re

from rulekb.language.checksums import toggle_definition_checksum
from rulekb.language.declarations import MAX_WEIGHT
from rulekb.language.literals import (
    format_label,
    format_name,
    format_number,
    is_large_integer,
    parse_number,
)
from rulekb.language.scope import Scope, get_token_name
from rulekb.language.syntax import Tree, find_children, get_span
from rulekb.language.tokens import Token
from rulekb.model import (
    Assignment,
    Attribute,
    AttributeType,
    Comments,
    Conclusion,
    Condition,
    Group,
    Match,
    NoveltyBounds,
    Op,
    Origin,
    Rule,
    Selector,
    Span,
)
from rulekb.model.intervals import get_lower_bound, get_upper_bound, mark_instant
from rulekb.names import join_alternatives

STATISTICS = {
    "coverage": "the share of the examples on which the rule fires",
    "precision": "the share of those that have the rule's class",
    "j": "the J-measure: the rule's information about its class, in bits",
    "t": "the examples of its class that the rule covers",
    "u": "the examples of its class that no other rule covers",
}
_MAX_AMOUNT = 1e15  # Keeps the integers that rules add to a total exact.
_OPS = {op.value: op for op in Op}  # A lookup here is faster than calling Op.
_STALE_STAMP = "0"  # For statistics that are marked stale and have no stamp.


def get_rule_name_token(node: Tree) -> Token:
    """Return the token of the name in a rule's syntax `node`."""
    token: Token = next(child for child in node.children if child.type == "NAME")
    return token


def format_rule_reference(scope: Scope, rule: Rule) -> str:
    """Return the name of `rule` with its line number, for a message."""
    line = scope.report.get_line_number(get_span(scope.syntax_nodes[id(rule)])[0])
    return f"{format_name(rule.name)} (line {line})"


def warn_about_rule(scope: Scope, rule: Rule, message: str, fix: str) -> None:
    """Add a warning at the name of `rule`. `message` continues the words "the rule NAME"."""
    token = get_rule_name_token(scope.syntax_nodes[id(rule)])
    scope.report_warning(token, f"the rule {format_name(rule.name)} {message}", fix)


def list_graded_attributes(rule: Rule) -> list[str]:
    """Return the attributes on which flexible matching measures a distance for `rule`."""
    if rule.disabled or not rule.affects_scores:
        return []
    return [c.attribute for c in rule.selectors if isinstance(c, Selector)]


def read_rule(scope: Scope, node: Tree, comments: Comments, level: int) -> Rule | None:
    """Read the rule in `node`, which belongs to the level with the index `level`."""
    initial_error_count = scope.report.error_count
    token_types, name, because = set(), None, None
    conditions: list[Condition | None] = []
    conclusions: dict[str | None, Conclusion] = {}
    assignments: list[Assignment | None] = []
    statistics_tokens: list[Token] = []
    for child in node.children:
        if isinstance(child, Token):
            token_types.add(child.type)
            if child.type == "NAME":
                name = scope.define_name("rule", child)
        elif child.data in ("selector", "group"):
            conditions.append(_read_condition(scope, child, level))
        elif child.data == "because":
            because = scope.read_name(child.children[1])
        elif child.data == "statistics":
            statistics_tokens = child.children
        elif child.data == "assignment" or adds_to_total(scope, child):
            assignments.append(_read_assignment(scope, child, assignments))
        else:
            _add_conclusion(scope, child, conclusions, "ALWAYS" in token_types)
    statistics = _read_statistics(scope, statistics_tokens)
    if "ALWAYS" in token_types and len(conclusions) != 1:
        scope.report_error(
            get_rule_name_token(node),
            "an 'always' rule gives exactly one class",
            "write one class after 'then', or remove 'always'",
        )
    is_complete = all(conditions) and all(assignments) and None not in conclusions
    if name is None or not is_complete or scope.report.error_count > initial_error_count:
        return None
    selectors = tuple(filter(None, conditions))
    stamp = _get_written_stamp(statistics_tokens)
    rule = Rule(
        name,
        selectors,
        tuple(conclusions.values()),
        statistics,
        stamp and toggle_definition_checksum(stamp, selectors, scope.attributes),
        locked="LOCKED" in token_types,
        disabled="DISABLED" in token_types,
        remarks=comments,
        assignments=tuple(filter(None, assignments)),
        always="ALWAYS" in token_types,
        because=because,
        regional=bool(scope.region_spans),
    )
    scope.syntax_nodes[id(rule)] = node
    return rule


def read_novelty_bounds(
    scope: Scope, node: Tree, comments: Comments, level: int
) -> NoveltyBounds | None:
    """Read an `unknown unless` statement, which may test attributes up to `level`."""
    class_name = scope.resolve_name("class", node.children[2], scope.classes)
    selector_nodes = find_children(node, "selector")
    selectors = [_read_selector(scope, child, level) for child in selector_nodes]
    for ramp in (ramp for child in selector_nodes for ramp in find_children(child, "ramp")):
        scope.report_error(
            ramp, "a test for unknown takes no ramp", "remove it, or give a tolerance"
        )
    last = node.children[-1]
    tolerance = scope.read_number(last, 0, MAX_WEIGHT) if isinstance(last, Token) else 0
    if class_name is None or None in selectors:
        return None
    return NoveltyBounds(class_name, tuple(filter(None, selectors)), tolerance, comments)


def adds_to_total(scope: Scope, conclusion: Tree) -> bool:
    """Return whether the `conclusion` node names a total, rather than a class."""
    attribute = scope.attributes.get(get_token_name(conclusion.children[0]))
    return attribute is not None and attribute.origin is Origin.TOTAL


def _read_assignment(
    scope: Scope, node: Tree, previous_assignments: list[Assignment | None]
) -> Assignment | None:
    token, value_token = node.children[0], node.children[-1]
    if get_token_name(token) in scope.classes and get_token_name(token) not in scope.attributes:
        scope.report_error(node, "the weight follows the class directly", f"write {token.text} +1")
        return None
    if (name := scope.resolve_name("attribute", token, scope.attributes)) is None:
        return None
    attribute = scope.attributes[name]
    if any(assignment and assignment.attribute == name for assignment in previous_assignments):
        scope.report_error(token, f"the rule concludes {token.text} twice", "remove one")
    elif attribute.origin is Origin.TOTAL:
        if len(node.children) == 2:
            return Assignment(name, scope.read_number(value_token, -_MAX_AMOUNT, _MAX_AMOUNT))
        scope.report_error(node, f"rules add to the total {token.text}", f"write {token.text} +1")
    elif attribute.origin is Origin.CONCLUDED:
        value = read_value(scope, value_token, attribute)
        return None if value is None else Assignment(name, value)
    elif scope.image:
        scope.report_error(node, "only rules for tables conclude attributes", "conclude a class")
    else:
        scope.report_error(
            token,
            f"{token.text} has its value from {'its formula' if attribute.formula else 'the data'}",
            "declare another attribute for rules to conclude",
        )
    return None


def _add_conclusion(
    scope: Scope, node: Tree, conclusions: dict[str | None, Conclusion], is_override: bool
) -> None:
    """Add `node` to `conclusions` under its class name, or under None if it names no class."""
    token, weight_token = node.children[0], node.children[1] if node.children[1:] else None
    if token.type == "NUMERAL" and token.text not in scope.classes and not weight_token:
        if conclusions:
            scope.report_error(
                token, "a weight has a decimal point, not a comma", "write it as in +1.5"
            )
            return
        if token.text[0] in "+-":
            classes = join_alternatives(map(format_name, scope.classes))
            scope.report_error(
                token, "this weight has no class", f"put one of the classes before it: {classes}"
            )
            return
    if get_token_name(token) in scope.attributes and get_token_name(token) not in scope.classes:
        scope.report_error(
            node,
            f"{token.text} is neither a class nor a total",
            f"write {token.text} = VALUE, or declare 'attribute {token.text}: total' to add to it",
        )
        conclusions[None] = Conclusion("")
        return
    name = scope.resolve_name("class", token, scope.classes)
    if is_override and weight_token:
        scope.report_error(
            weight_token, "an 'always' rule decides alone, without a weight", "remove it", ""
        )
    if name is not None and name in conclusions:
        scope.report_error(
            token, f"the rule concludes {token.text} twice", "add up the two weights"
        )
    if name is not None and not weight_token and not is_override and scope.match is Match.EVIDENCE:
        scope.report_warning(
            token,
            "evidence matching needs a weight here before it can label anything",
            f"write {token.text} +1, let 'rulekb refit' find the weight, or use 'match strict'",
            f"{token.text} +1",
        )
    weight = scope.read_number(weight_token, -MAX_WEIGHT, MAX_WEIGHT) if weight_token else None
    conclusions[name] = Conclusion(name or "", weight)


def _read_statistics(scope: Scope, tokens: list[Token]) -> tuple[tuple[str, float], ...]:
    statistics: dict[str, float] = {}
    for index, token in enumerate(tokens):
        if token.type != "NAME":
            continue
        if token.text not in STATISTICS:
            scope.report_unknown_word(token, f"there is no statistic {token.text}", STATISTICS)
        elif token.text in statistics:
            scope.report_error(token, f"{token.text} is given twice", "remove one")
        statistics[token.text] = scope.read_number(tokens[index + 2], 0)
    return tuple(statistics.items())


def _get_written_stamp(tokens: list[Token]) -> str | None:
    if tokens and tokens[-1].type == "STAMP":
        return tokens[-1].text.removeprefix("@")
    return _STALE_STAMP if tokens and tokens[0].type == "STALE" else None


def _read_condition(scope: Scope, node: Tree, level: int) -> Condition | None:
    if node.data == "selector":
        return _read_selector(scope, node, level)
    quantifier = node.children[0]
    members = [_read_condition(scope, member, level) for member in node.children[3:-1]]
    if quantifier.type == "NUMERAL":
        count = scope.read_integer(quantifier, 1, len(members))
    else:
        count = int(quantifier.type == "ANY")
    return None if None in members else Group(count, tuple(filter(None, members)))


def _read_selector(scope: Scope, node: Tree, level: int) -> Selector | None:
    _, token, relation, *tail = node.children
    if (name := scope.resolve_name("attribute", token, scope.attributes)) is None:
        return None
    initial_error_count = scope.report.error_count
    attribute, op = scope.attributes[name], _OPS[relation.text]
    if scope.attribute_levels[name] > level:
        scope.report_error(
            token,
            f"{token.text} belongs to level {scope.attribute_levels[name] + 1}",
            "move the rule to that level, or the attribute to this one",
        )
    ramp = _read_ramp(scope, tail.pop(1), op, attribute) if isinstance(tail[1], Tree) else 0
    # Without the ramp, every second child is a value, and the others are commas and the bracket.
    items = [child for child in tail[::2] if not isinstance(child, Token) or child.text != "?"]
    values = [_read_value_or_span(scope, item, attribute) for item in items]
    if op is not Op.EQ and op is not Op.NE:
        _check_comparison(scope, node, items, attribute)
    elif len(items) > 1 and not attribute.is_categorical:
        _check_commas(scope, items, attribute)
    if scope.report.error_count == initial_error_count and op in (Op.EQ, Op.NE):
        _check_exact_integers(scope, items, attribute)
    if scope.report.error_count > initial_error_count or None in values:
        return None
    includes_missing = 2 * len(items) < len(tail)
    return Selector(name, op, tuple(v for v in values if v is not None), includes_missing, ramp)


def _read_ramp(scope: Scope, node: Tree, op: Op, attribute: Attribute) -> float:
    if op is Op.EQ or op is Op.NE:
        scope.report_error(
            node,
            f"'{op}' takes no ramp",
            "use <, <=, > or >=; a soft range is two selectors: [x > 1 ± 1] [x < 9 ± 1]",
        )
    elif attribute.is_categorical:
        scope.report_error(node, "only numbers and dates take a ramp", "remove it", "")
    return scope.read_number(node.children[1], 0)


def _check_comparison(
    scope: Scope, node: Tree, items: list[Tree | Token], attribute: Attribute
) -> None:
    name, relation = node.children[1:3]
    if attribute.kind is AttributeType.NOMINAL:
        scope.report_error(
            relation,
            f"the values of {name.text} have no order",
            f"use = or <>, or declare {name.text} as 'ordered'",
        )
    elif len(items) != 1 or not isinstance(items[0], Token):
        scope.report_error(
            node,
            f"'{relation.text}' compares with one value",
            "write a number without commas, as in 40000 or 1.5; for a list, range or ? use =",
        )


def _check_commas(scope: Scope, items: list[Tree | Token], attribute: Attribute) -> None:
    """Report a comma between digits, because `40,000` would parse as the list of 40 and 0."""
    for item in items[1:]:
        token = item if isinstance(item, Token) else item.children[0]
        if not re.fullmatch("[0-9],[0-9]", scope.report.text[token.start - 2 : token.start + 1]):
            continue
        span, message = (token.start - 1, token.start), "this comma separates two values of a list"
        fix = "write one number as in 40000 or 1.5, or put a space after the comma"
        if re.fullmatch("0[0-9]+", token.text):
            scope.report.add_error(span, message, fix)
        elif attribute.kind is AttributeType.NUMBER:
            scope.report.add_warning(span, message, fix)


def _check_exact_integers(scope: Scope, items: list[Tree | Token], attribute: Attribute) -> None:
    """Report the `items` of an equality that adjacent integers in the data would match too."""
    for item in () if attribute.is_categorical else items:
        if isinstance(item, Token) and item.type == "NUMERAL" and is_large_integer(item.text):
            scope.report_inexact_integer(item)


def _read_value_or_span(
    scope: Scope, item: Tree | Token, attribute: Attribute
) -> float | str | Span | None:
    if isinstance(item, Token):
        return _read_bound(scope, item, attribute)
    if attribute.kind is AttributeType.NOMINAL:
        name = format_name(attribute.name)
        scope.report_error(
            item,
            f"the values of {name} have no order, so they form no range",
            f"list them with commas, or declare {name} as 'ordered'",
        )
        return None
    low_token, _, high_token = item.children
    low, high = _read_bound(scope, low_token, attribute), _read_bound(scope, high_token, attribute)
    if low is None or high is None:
        return None
    if get_lower_bound(low, attribute) > get_upper_bound(high, attribute):
        swapped = f"{high_token.text}..{low_token.text}"
        scope.report_error(item, "this range is empty", f"write {swapped}", swapped)
    return Span(low, high)


def _read_bound(scope: Scope, token: Token, attribute: Attribute) -> float | str | None:
    """Read a value of a selector, in which a date with the time 00:00 differs from its day."""
    value = read_value(scope, token, attribute)
    has_time = token.type == "DAY" and ":" in token.text
    return mark_instant(value) if has_time and isinstance(value, float) else value


def read_value(scope: Scope, token: Token, attribute: Attribute) -> float | str | None:
    """Read `token` as a category, number or date of `attribute`."""
    if attribute.is_categorical:
        if token.type == "NUMERAL" and token.text not in attribute.values:
            canonical = format_number(parse_number(token.text))  # 1.0 matches the category 1.
            if canonical in attribute.values:
                return canonical
        return scope.resolve_name("value", token, attribute.values, attribute.name)
    is_date = attribute.kind is AttributeType.DATE
    if token.type == ("DAY" if is_date else "NUMERAL"):
        return scope.read_date(token) if is_date else scope.read_number(token)
    name, unquoted = format_name(attribute.name), token.text.strip('"')
    if is_date:
        fix = "write it as in 2024-03-31, without quotes"
    elif format_label(unquoted) == unquoted != format_name(unquoted):
        fix = f"write {unquoted}, without quotes"
    elif unquoted.lower() in ("na", "nan", "null", "none", "missing", ""):
        fix = "write ? for a missing value"
    elif unquoted in scope.attributes:
        fix = "to compare two, test a formula such as a - b"
    else:
        fix = f"write a number or ? for missing, or declare {name} as 'one of {token.text}, ...'"
    scope.report_error(
        token, f"{name} is a {'date' if is_date else 'number'}, and {token.text} is not", fix
    )
    return None
