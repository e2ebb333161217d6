"""Reading of the forms that only tables have: traits, training profiles, costs and tests."""

from dataclasses import replace
from decimal import Decimal

from rulekb.language.conditions import read_value
from rulekb.language.literals import format_name
from rulekb.language.scope import Scope, get_token_name
from rulekb.language.syntax import Tree, find_children
from rulekb.language.tokens import Token
from rulekb.model import (
    Attribute,
    AttributeType,
    Comments,
    Cost,
    Mutability,
    Origin,
    Profile,
    RuleTest,
)
from rulekb.model.attributes import Value

_MAX_NUMBER = 1e15  # The limit of a cost or a row count.


def apply_traits(scope: Scope, attribute: Attribute, node: Tree) -> Attribute:
    """Return `attribute` with the traits that follow the type or formula in its `node`."""
    used_keys = set()
    for trait in find_children(node, "trait"):
        keyword, argument = trait.children[0], trait.children[-1]
        # Traits with the same key exclude each other.
        key = "ONLY" if keyword.type == "FIXED" else keyword.type, ""
        if keyword.type in ("RAISES", "LOWERS"):
            key = "RAISES", get_token_name(argument)
        if key in used_keys:
            scope.report_error(trait, "this repeats or contradicts an earlier trait", "remove one")
        elif (
            keyword.type in ("RAISES", "LOWERS", "ONLY") and attribute.kind is AttributeType.NOMINAL
        ):
            scope.report_error(
                trait,
                f"the values of {format_name(attribute.name)} have no order",
                "declare it as 'ordered'",
            )
        else:
            attribute = _apply_trait(scope, attribute, keyword, argument)
        used_keys.add(key)
    return attribute


def _apply_trait(scope: Scope, attribute: Attribute, keyword: Token, argument: Token) -> Attribute:
    if keyword.type == "REQUIRED":
        return replace(attribute, required=True)
    if keyword.type in ("FIXED", "ONLY"):
        return replace(attribute, change=Mutability[argument.type])
    if keyword.type == "DEFAULT":
        if attribute.formula or attribute.origin is Origin.TOTAL:
            scope.report_error(
                keyword,
                "only an attribute that rules conclude has a default",
                "remove it; a total starts from 0, and a formula gives its own value",
            )
            return attribute
        if attribute.origin is Origin.INPUT and not scope.may_use(attribute.name):
            name = format_name(attribute.name)
            scope.report_warning(
                keyword,
                f"no rule concludes {name}, so it is {argument.text} whatever the data says",
                f"remove the default to read it from the data, or write then {name} = VALUE",
            )
        default = read_value(scope, argument, attribute)
        return replace(attribute, origin=Origin.CONCLUDED, default=default)
    if (class_name := scope.resolve_name("class", argument, scope.classes)) is None:
        return attribute
    if keyword.type == "RAISES":
        return replace(attribute, raises=(*attribute.raises, class_name))
    return replace(attribute, lowers=(*attribute.lowers, class_name))


def read_profile(scope: Scope, node: Tree, attribute: Attribute) -> Profile | None:
    """Read a `seen` statement. Returns None if none of its values fits `attribute`.

    Values that do not fit are dropped silently, so that editing the attribute causes no error here.
    """
    fractions = []
    for token, percent, _ in (child.children for child in find_children(node, "share")):
        if attribute.is_categorical:
            is_valid = get_token_name(token) in attribute.values
        else:
            is_valid = token.type == ("DAY" if attribute.kind is AttributeType.DATE else "NUMERAL")
        if is_valid or token.type == "QMARK":
            fraction = float(Decimal(repr(scope.read_number(percent, 0, 100))).scaleb(-2))
            fractions.append((_read_optional_value(scope, token, attribute), fraction))
    if not fractions:
        return None
    return Profile(scope.read_integer(node.children[3], 1, _MAX_NUMBER), tuple(fractions))


def read_cost(scope: Scope, node: Tree) -> Cost | None:
    """Read a `cost` statement. Returns None if it names an undeclared class."""
    names = [scope.resolve_name("class", token, scope.classes) for token in node.children[3::3]]
    if None in names:
        return None
    actual, predicted = names[0], names[1] if len(names) > 1 else None
    if actual == predicted:
        scope.report_error(
            node.children[-1], "the right label costs nothing", "name another class here"
        )
    return Cost(str(actual), predicted, scope.read_number(node.children[1], 0, _MAX_NUMBER))


def read_test(scope: Scope, node: Tree, comments: Comments) -> RuleTest | None:
    """Read a `test` statement. Returns None if it has errors."""
    initial_error_count = scope.report.error_count
    name, label = scope.define_name("test", node.children[1]), None
    inputs = _read_facts(scope, find_children(node, "given"), are_derived=False)
    expected = _read_facts(scope, find_children(node, "expect"), are_derived=True)
    if isinstance(token := node.children[-1].children[1], Token):
        is_unknown = get_token_name(token) not in scope.classes and token.text.lower() == "unknown"
        label = "unknown" if is_unknown else scope.resolve_name("class", token, scope.classes)
        if label is None:
            return None
    has_errors = scope.report.error_count > initial_error_count
    if name is None or inputs is None or expected is None or has_errors:
        return None
    return RuleTest(name, inputs, label, expected, comments)


def _read_facts(
    scope: Scope, clauses: list[Tree], are_derived: bool
) -> tuple[tuple[str, Value], ...] | None:
    """Read the `name = value` pairs in `clauses`. Returns None if a name is unresolved."""
    facts: dict[str, Value] = {}
    is_complete = True
    nodes = (node for clause in clauses for node in find_children(clause, "fact"))
    for token, _, value_token in (node.children for node in nodes):
        if (name := scope.resolve_name("attribute", token, scope.attributes)) is None:
            is_complete = False
        elif name in facts:
            scope.report_error(token, f"{token.text} is given twice", "remove one")
        elif scope.attributes[name].is_derived == are_derived:
            facts[name] = _read_optional_value(scope, value_token, scope.attributes[name])
        elif scope.may_use(name):
            is_complete = False
        elif are_derived:
            scope.report_error(token, f"{token.text} is an input", "move it to the line 'given'")
        else:
            scope.report_error(
                token,
                f"{token.text} is derived, not an input",
                "give the inputs that it depends on, and move it to the line 'expect'",
            )
    return tuple(facts.items()) if is_complete else None


def _read_optional_value(scope: Scope, token: Token, attribute: Attribute) -> Value:
    return None if token.type == "QMARK" else read_value(scope, token, attribute)
