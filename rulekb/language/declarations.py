"""Reading of the statements that declare the image, a class or an attribute."""

import re
from dataclasses import replace

from rulekb.features.catalogue import RECIPES
from rulekb.language.formulas import FUNCTIONS
from rulekb.language.literals import format_name
from rulekb.language.recipes import read_call, report_non_call
from rulekb.language.scope import Scope
from rulekb.language.syntax import Tree
from rulekb.language.tokens import Token
from rulekb.limits import MAX_CLASSES
from rulekb.model import (
    Attribute,
    AttributeType,
    ClassDefinition,
    Comments,
    ImageSpec,
    Origin,
    PixelSize,
)

MAX_WEIGHT = 1e6  # Far beyond certainty, while sums of weights stay finite in 32-bit floats.
_GRID_SIZES = (1, 2, 4, 8, 16, 32, 64)
_TYPES_BY_KEYWORD = {
    "ONE": AttributeType.NOMINAL,
    "ORDERED": AttributeType.ORDERED,
    "DATE": AttributeType.DATE,
    "INTEGER": AttributeType.INTEGER,
}


def read_image(scope: Scope, node: Tree) -> ImageSpec:
    """Read the `image` statement. Its clauses may come in any order."""
    spec, used_keywords = ImageSpec(), set()
    for clause in node.children[1:]:
        keyword, *tokens = (clause,) if isinstance(clause, Token) else clause.children
        if keyword.type in used_keywords:
            scope.report_error(keyword, f"'{keyword.text}' is given twice", "remove one")
        elif keyword.type == "BANDS":
            names = [scope.define_name("band", token) for token in tokens[::2]]
            spec = replace(spec, bands=tuple(name for name in names if name is not None))
        elif keyword.type == "RANGE":
            spec = replace(
                spec, low=scope.read_number(tokens[0]), high=scope.read_number(tokens[2])
            )
            if spec.low >= spec.high:
                scope.report_error(
                    clause, "this range is empty", "write the lower end first: 0..255"
                )
        elif keyword.type == "GRID":
            spec = replace(spec, grid=int(grid := scope.read_number(tokens[0])))
            if grid not in _GRID_SIZES:
                scope.report_error(
                    tokens[0], "the grid is a power of two", "use 1, 2, 4, 8, 16, 32 or 64"
                )
        elif keyword.type == "CHOSEN":
            spec = replace(spec, chosen=tuple(map(scope.read_name, tokens[::2])))
        elif keyword.type == "TYPE":
            spec = replace(spec, value_type=scope.read_name(tokens[0]))
        elif keyword.type == "PIXEL":
            spec = replace(spec, pixel_size=_read_pixel_size(scope, tokens))
        else:
            spec = replace(spec, equalise=True)
        used_keywords.add(keyword.type)
    return spec


def _read_pixel_size(scope: Scope, tokens: list[Token]) -> PixelSize:
    """Read `WIDTH UNIT [by HEIGHT UNIT] [spacing SPACING UNIT]`."""
    lengths = [scope.read_number(token, 0) for token in tokens[::3]]
    if not all(lengths):
        scope.report_error(tokens[0], "a pixel's size is more than 0", "write it as in pixel 10 nm")
    units = [scope.read_name(token) for token in tokens[1::3]]
    if len(set(units)) > 1:
        scope.report_error(
            tokens[-1], "all sides take one unit", "write it as in pixel 10 nm by 20 nm"
        )
    spacing = lengths.pop() if any(token.type == "SPACING" for token in tokens) else None
    return PixelSize(lengths[0], lengths[-1], units[0], spacing)


def read_class(
    scope: Scope, node: Tree, comments: Comments, names_by_number: dict[int, str]
) -> tuple[ClassDefinition | None, float | None]:
    """Return the class in `node`, or None for a duplicate name, and its prior.

    If the class declares a number, that is added to `names_by_number`.
    """
    name = scope.define_name("class", node.children[1])
    number, colour, prior, used_keywords = None, None, None, set()
    for keyword, token in zip(node.children[2::2], node.children[3::2], strict=True):
        if keyword.type in used_keywords:
            scope.report_error(keyword, f"'{keyword.text}' is given twice", "remove one")
        elif keyword.type == "PRIOR":
            prior = scope.read_number(token, -MAX_WEIGHT, MAX_WEIGHT)
        elif keyword.type == "NUMBER":
            number = scope.read_integer(token, 1, MAX_CLASSES)
            if number in names_by_number:
                scope.report_error(
                    token,
                    f"the class {format_name(names_by_number[number])} already has number {number}",
                    "give each class a number of its own",
                )
            names_by_number[number] = name or ""
        elif not re.fullmatch("#[0-9a-fA-F]{6}", colour := scope.read_name(token)):
            scope.report_error(
                token, f"{token.text} is not a colour", 'write "#rrggbb", such as "#e69f00"'
            )
        used_keywords.add(keyword.type)
    return None if name is None else ClassDefinition(name, number, colour, comments), prior


def read_attribute(scope: Scope, node: Tree, comments: Comments, level: int) -> Attribute | None:
    """Read an attribute's type and recipe, but not its formula or traits, and add it to `scope`.

    Returns None for a duplicate name.
    """
    token = node.children[1]
    if (name := scope.define_name("attribute", token)) is None:
        return None
    clauses = {child.data: child for child in node.children if isinstance(child, Tree)}
    attribute = Attribute(name, remarks=comments)
    if "type" in clauses:
        attribute = _apply_type(scope, attribute, clauses["type"])
    if "formula" in clauses and is_recipe(scope, body := clauses["formula"].children[0]):
        attribute = _apply_recipe(scope, attribute, body, level, "type" in clauses)
    elif scope.image is not None:
        scope.report_error(
            token,
            "an image's attribute needs a recipe",
            f"write it as in 'attribute {token.text} = brightness()'",
        )
    scope.add_attribute(attribute, level)
    return attribute


def is_recipe(scope: Scope, body: Tree | Token) -> bool:
    """Return whether `body`, which follows an attribute's `=`, is a recipe and no formula."""
    if scope.image is not None or scope.may_declare("image"):
        return True
    name = body.children[0].text if isinstance(body, Tree) and body.data == "call" else ""
    return name in RECIPES and name not in FUNCTIONS


def _apply_type(scope: Scope, attribute: Attribute, node: Tree) -> Attribute:
    first, last = node.children[0], node.children[-1]
    keyword = first.type if isinstance(first, Token) else ""
    kind = _TYPES_BY_KEYWORD.get(keyword, AttributeType.NUMBER)
    origin = Origin.TOTAL if keyword == "TOTAL" else Origin.INPUT
    attribute = replace(attribute, kind=kind, origin=origin)
    if attribute.is_categorical:
        tokens = node.children[2 if keyword == "ONE" else 1 :: 2]
        values = [scope.define_name("value", token, attribute.name) for token in tokens]
        return replace(attribute, values=tuple(value for value in values if value is not None))
    if isinstance(last, Token):  # The type has no range.
        return attribute
    ends = last.children[::2]
    has_dates = ends[0].type == "DAY"
    low, high = map(scope.read_date if has_dates else scope.read_number, ends)
    if not keyword and has_dates:
        kind = AttributeType.DATE
    elif not keyword and all(re.fullmatch(r"[-+]?\s?[0-9]+", end.text) for end in ends):
        kind = AttributeType.INTEGER
    if has_dates != (kind is AttributeType.DATE):
        example = "2024-01-01..2024-12-31" if kind is AttributeType.DATE else "0..1"
        scope.report_error(
            last, f"this is not a range of {kind}s", f"write it as in {kind} {example}"
        )
    elif low > high:
        swapped = f"{ends[1].text}..{ends[0].text}"
        scope.report_error(last, "this range is empty", f"write {swapped}", swapped)
    else:
        return replace(attribute, kind=kind, low=low, high=high)
    return replace(attribute, kind=kind)


def _apply_recipe(
    scope: Scope, attribute: Attribute, body: Tree | Token, level: int, declares_type: bool
) -> Attribute:
    if not isinstance(body, Tree) or body.data != "call":
        report_non_call(scope, body)
        return attribute
    if scope.image is None and not scope.suppresses_missing_image:
        scope.ignores_missing_image = True
        scope.report_error(
            body,
            "a recipe needs an image, and the file declares none",
            "add a line 'image' for grey images, or 'image bands red, green, blue'",
        )
    recipe = read_call(scope, body, level)
    signature = RECIPES.get(recipe.name if recipe else body.children[0].text)
    fix = "remove the attribute's type"
    if signature and signature.returns_class:
        kind, classes = AttributeType.NOMINAL, tuple(scope.classes)
        if declares_type and (attribute.kind, attribute.values) != (kind, classes):
            scope.report_error(body, "this recipe's values are the classes", fix)
        return Attribute(attribute.name, kind, classes, recipe=recipe, remarks=attribute.remarks)
    if attribute.kind not in (AttributeType.NUMBER, AttributeType.INTEGER) or attribute.is_derived:
        scope.report_error(body, "this recipe gives numbers", fix)
    return replace(attribute, recipe=recipe)
