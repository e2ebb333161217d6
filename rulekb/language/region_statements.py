"""The scope of the `region` statements, and the restrictions that apply to them."""

from collections.abc import Sequence
from dataclasses import replace

from rulekb.features.region_schema import (
    DISSOLVE,
    build_measurement_attributes,
    get_measurement_definitions,
)
from rulekb.language.conditions import get_rule_name_token
from rulekb.language.formulas import check_dependencies
from rulekb.language.scope import Scope, get_token_name
from rulekb.language.syntax import Tree, find_children, get_span
from rulekb.language.tokens import Token
from rulekb.model import Match, RegionStage


def strip_region_keyword(node: Tree) -> Tree:
    """Return a copy of the statement `node` without the keyword `region`."""
    children = [c for c in node.children if not (isinstance(c, Token) and c.type == "REGION")]
    return Tree(node.data, children)


def create_region_scope(scope: Scope, nodes: Sequence[Tree]) -> Scope | None:
    """Set and return `scope.region_scope` for the statements `nodes`, or None for a table.

    The new scope declares the region measurements instead of the pixel attributes.
    """
    if scope.image is None:
        if not scope.may_declare("image"):
            scope.report_error(
                nodes[0], "only rules for images have regions", "remove the word 'region'"
            )
        return None
    if DISSOLVE in scope.classes:
        scope.report_error(
            scope.definitions["class", DISSOLVE, ""],
            f"'{DISSOLVE}' is a reserved word in rules over regions",
            "rename the class",
        )
    attributes = {a.name: a for a in build_measurement_attributes(scope.classes, scope.image.bands)}
    scope.region_scope = replace(
        scope,
        match=Match.STRICT,
        image=None,
        ignores_missing_image=True,
        classes=[*scope.classes, DISSOLVE],
        attributes=attributes,
        attribute_levels=dict.fromkeys(attributes, 0),
        occurrences=[],
        region_spans=[*map(get_span, nodes)],
        suggestion_cache={},
    )
    return scope.region_scope


def check_region_stage(scope: Scope, stage: RegionStage, nodes: Sequence[Tree]) -> None:
    """Report the forms in `stage` and its `nodes` that only tables or pixels allow.

    Also copies the occurrences of names from the region scope to the file's `scope`.
    """
    assert scope.region_scope
    assert scope.image
    measurements = get_measurement_definitions(scope.image.bands)
    for token in (node.children[1] for node in nodes if node.data == "attribute"):
        if get_token_name(token) in measurements:
            scope.report_error(token, f"{token.text} is measured already", "choose another name")
        elif not scope.region_scope.attributes[get_token_name(token)].is_derived:
            scope.report_error(
                token,
                "a region's attribute needs a formula, or rules that give it",
                f"write it as in 'region attribute {token.text} = length / width'",
            )
    for keyword in (trait.children[0] for node in nodes for trait in find_children(node, "trait")):
        if keyword.type != "DEFAULT":
            scope.report_error(keyword, f"only rules for tables have '{keyword.text}'", "remove it")
    for rule in stage.rules:
        has_weight = any(conclusion.weight is not None for conclusion in rule.conclusions)
        if rule.always or len(rule.conclusions) > 1 or has_weight:
            scope.report_error(
                get_rule_name_token(scope.syntax_nodes[id(rule)]),
                "among rules over regions, the first that fires decides alone",
                f"write one class or '{DISSOLVE}' after 'then', without a weight or 'always'",
            )
    check_dependencies(scope.region_scope, stage.rules)
    for occurrence in scope.region_scope.occurrences:
        if occurrence.owner in ("class", "surroundings"):
            scope.occurrences.append(occurrence._replace(kind="class", owner=""))
        elif occurrence.kind == "attribute" and occurrence.name in measurements:
            scope.occurrences.append(occurrence._replace(kind="measure"))
        elif occurrence.name != DISSOLVE:
            scope.occurrences.append(occurrence)
