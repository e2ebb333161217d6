"""Assembly of parsed statements into a rule base. A statement with errors is left out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from rulekb.features.catalogue import NOVELTY_STEPS, SPATIAL_STEPS
from rulekb.features.region_schema import REGION_STEPS
from rulekb.language.comments import attach_comments
from rulekb.language.conditions import (
    adds_to_total,
    list_graded_attributes,
    read_novelty_bounds,
    read_rule,
)
from rulekb.language.declarations import (
    MAX_WEIGHT,
    is_recipe,
    read_attribute,
    read_class,
    read_image,
)
from rulekb.language.formulas import check_dependencies, read_formula
from rulekb.language.literals import format_name
from rulekb.language.printer import format_misclassification
from rulekb.language.recipes import read_call
from rulekb.language.region_statements import (
    check_region_stage,
    create_region_scope,
    strip_region_keyword,
)
from rulekb.language.scope import Scope, get_token_name, split_words
from rulekb.language.syntax import ParsedText, Tree, find_children
from rulekb.language.table_statements import apply_traits, read_cost, read_profile, read_test
from rulekb.language.tokens import Token
from rulekb.limits import MAX_CLASSES, MAX_LEVELS
from rulekb.model import (
    Attribute,
    AttributeType,
    ClassDefinition,
    Comments,
    Cost,
    Formula,
    Level,
    Match,
    NoveltyBounds,
    Origin,
    Recipe,
    RegionStage,
    Rule,
    RuleBase,
    UnknownTests,
)
from rulekb.model.comments import NO_COMMENTS
from rulekb.model.rulebase import PIXEL_UNIT

_TABLE_STATEMENTS = ("otherwise", "cost", "test", "seen")
_SPATIAL_STATEMENTS = ("step", "unknown_step", "final")
# The first tokens of statements that refer to attributes and classes, and declare neither.
_REFERRING_TOKENS = ("RULE", "LOCKED", "DISABLED", "UNKNOWN", "IF", "ALWAYS", "TEST", "REGION")


class _Entry(NamedTuple):
    """A parsed statement, with its comments and the index of the level that contains it."""

    node: Tree
    comments: Comments
    level: int


_EntriesByKind = dict[str, list[_Entry]]


class RuleBaseBuilder:
    """Reads all declarations before their uses, so that their order in the file does not matter.

    `entries` and `region_entries` group the statements by their grammar rule. `comments`
    becomes `RuleBase.remarks`, and `carries` has one item for each level.
    """

    def __init__(self, scope: Scope, parsed_text: ParsedText) -> None:
        self.scope = scope
        self.entries: _EntriesByKind = defaultdict(list)
        self.region_entries: _EntriesByKind = defaultdict(list)
        self.comments: dict[str, Comments] = {}
        self.carries = [0.0]
        self.class_priors: dict[int, dict[str, float]] = defaultdict(dict)
        statements = parsed_text.statements
        *all_comments, self.comments["end"] = attach_comments(parsed_text, scope.report.text)
        if statements and statements[0].tokens[0].type != "RULEBASE":
            # The file's header comment stays at the top when the statements are reordered.
            self.comments["start"] = Comments(apart=all_comments[0].apart)
            all_comments[0] = replace(all_comments[0], apart=())
        for statement, comments in zip(statements, all_comments, strict=True):
            node = statement.tree
            if node is None:
                self._skip_invalid_statement(statement.tokens)
            elif node.data == "format":
                self._move_comments("start", comments)
            elif node.data == "level":
                self._begin_level(node, comments)
            elif len((stripped := strip_region_keyword(node)).children) < len(node.children):
                self.region_entries[node.data].append(_Entry(stripped, comments, 0))
            else:
                self.entries[node.data].append(_Entry(node, comments, len(self.carries) - 1))

    def build_rulebase(self) -> RuleBase:
        """Return the rule base, and add its errors to the scope's report."""
        scope, title, otherwise = self.scope, "", None
        if node := self._get_unique_node(self.entries["title"], "rulebase"):
            title = scope.read_name(node.children[1])
        if node := self._get_unique_node(self.entries["image"], "image"):
            scope.image = read_image(scope, node)
        classes = self._read_classes()
        attributes = self._read_attributes(scope, self.entries)
        scope.match = self._read_match()
        levels = tuple(self._read_level(index, attributes) for index in range(len(self.carries)))
        unknown, costs = self._read_unknown_tests(), self._read_costs()
        if node := self._get_unique_node(self.entries["otherwise"], "otherwise"):
            otherwise = scope.resolve_name("class", node.children[1], scope.classes)
        tests = [read_test(scope, entry.node, entry.comments) for entry in self.entries["test"]]
        regions = self._read_region_stage()
        rulebase = RuleBase(
            title,
            classes,
            levels,
            scope.match,
            scope.image,
            unknown,
            tuple(sorted(item for item in self.comments.items() if item[1] != NO_COMMENTS)),
            otherwise,
            costs,
            tuple(filter(None, tests)),
            regions,
        )
        if not classes and not scope.report.error_count:
            end = len(scope.report.text.rstrip())
            scope.report.add_error(
                (end, end), "the file declares no class", "add a line 'class NAME'"
            )
        self._check_input_type()
        self._check_match_mode(rulebase)
        check_dependencies(scope, rulebase.rules)
        return rulebase

    def _skip_invalid_statement(self, tokens: list[Token]) -> None:
        """Record the words of a statement with a syntax error, to suppress follow-up errors."""
        words = split_words(" ".join(token.text for token in tokens))
        if tokens[0].type in _REFERRING_TOKENS:
            self.scope.unparsed_references.update(words)
        else:
            self.scope.unparsed_declarations.update(words)
        if tokens[0].type == "LEVEL" and len(self.carries) < MAX_LEVELS:
            self.carries.append(0)

    def _move_comments(self, key: str, comments: Comments) -> None:
        """Move the comments of a dropped statement to the file's `start` or `end`."""
        trailing = () if comments.after is None else (comments.after,)
        paragraphs = filter(None, (*comments.apart, comments.above + trailing))
        self.comments[key] = Comments(
            apart=(*self.comments.get(key, NO_COMMENTS).apart, *paragraphs)
        )

    def _begin_level(self, node: Tree, comments: Comments) -> None:
        scope, token = self.scope, node.children[1]
        number = scope.read_integer(token, 1, MAX_LEVELS)
        is_first = number == 1 == len(self.carries) and "level 1" not in self.comments
        if not is_first and len(self.carries) < MAX_LEVELS:
            self.carries.append(0)
        expected = len(self.carries)
        if number != expected:
            scope.report_error(
                token, "levels are numbered in order", f"write level {expected}", str(expected)
            )
        if f"level {expected}" in self.comments:
            scope.report_error(
                token, f"a rule base has at most {MAX_LEVELS} levels", "remove this one"
            )
        if len(node.children) > 2:
            self.carries[-1] = scope.read_number(node.children[3], -MAX_WEIGHT, MAX_WEIGHT)
            if is_first:
                scope.report_error(
                    node.children[2], "level 1 has no scores to carry over", "remove carry"
                )
        self.comments[f"level {expected}"] = comments
        self.entries["level"].append(_Entry(node, comments, expected - 1))

    def _get_level_entries(self, kind: str, level: int) -> list[_Entry]:
        return [entry for entry in self.entries[kind] if entry.level == level]

    def _get_unique_node(self, entries: Sequence[_Entry], comment_key: str) -> Tree | None:
        """Return the first of `entries`, keep its comments, and report any others."""
        if not entries:
            return None
        first, *duplicates = entries
        for entry in duplicates:
            line = self.scope.report.get_line_number(first.node.children[0].start)
            self.scope.report_error(
                entry.node,
                f"'{entry.node.children[0].text}' is declared twice",
                f"keep one; the first is on line {line}",
            )
        self.comments[comment_key] = first.comments
        return first.node

    def _read_classes(self) -> tuple[ClassDefinition, ...]:
        scope, classes = self.scope, []
        names_by_number: dict[int, str] = {}
        for node, comments, level in self.entries["category"]:
            definition, prior = read_class(scope, node, comments, names_by_number)
            if definition is None:
                continue
            classes.append(definition)
            scope.classes.append(definition.name)
            if prior is not None:
                self.class_priors[level][definition.name] = prior
            if len(classes) == MAX_CLASSES + 1:
                scope.report_error(
                    node, f"a rule base has at most {MAX_CLASSES} classes", "use fewer"
                )
        return tuple(classes)

    def _read_attributes(self, scope: Scope, entries: _EntriesByKind) -> list[Attribute]:
        """Read all types first, because formulas need them. Then read formulas and traits."""
        declarations = [(read_attribute(scope, *e), e.node) for e in entries["attribute"]]
        assigned_names = {
            get_token_name(assignment.children[0])
            for entry in entries["rule"]
            for assignment in find_children(entry.node, "assignment")
        }
        for attribute, node in declarations:
            if attribute is None or scope.image:
                continue
            name, formulas = attribute.name, find_children(node, "formula")
            if formulas and not is_recipe(scope, body := formulas[0].children[0]):
                formula = read_formula(scope, body, attribute) or Formula("+", (0.0,))
                attribute = replace(attribute, formula=formula)
            elif name in assigned_names and not attribute.is_derived:
                attribute = replace(attribute, origin=Origin.CONCLUDED)
            if attribute.origin is Origin.TOTAL and name in scope.classes:
                scope.report_error(
                    node.children[1], "a total cannot share a class's name", "rename one"
                )
            scope.attributes[name] = apply_traits(scope, attribute, node)
        for node, comments, _ in entries["seen"]:
            attribute = scope.attributes.get(name := get_token_name(node.children[1]))
            if (
                attribute
                and not attribute.seen
                and (profile := read_profile(scope, node, attribute))
            ):
                scope.attributes[name] = replace(attribute, seen=profile)
                self.comments[f"seen {name}"] = comments
            else:
                self._move_comments("end", comments)
        return list(scope.attributes.values())

    def _read_match(self) -> Match:
        """Return the declared mode. Without one, rules that have no weights match strictly."""
        if node := self._get_unique_node(self.entries["match"], "match"):
            return Match(node.children[1].text.lower())
        conclusions = [
            conclusion
            for entry in self.entries["rule"]
            for conclusion in find_children(entry.node, "conclusion")
            if not adds_to_total(self.scope, conclusion)
        ]
        if any(len(conclusion.children) > 1 for conclusion in conclusions):
            return Match.EVIDENCE
        return Match.STRICT if conclusions or self.entries["otherwise"] else Match.EVIDENCE

    def _read_level(self, level: int, attributes: Sequence[Attribute]) -> Level:
        return Level(
            attributes=tuple(a for a in attributes if self.scope.attribute_levels[a.name] == level),
            rules=_read_rules(self.scope, self._get_level_entries("rule", level)),
            priors=self._read_class_amounts("priors", level, self.class_priors[level]),
            final=self._read_class_amounts("final", level, {}),
            steps=tuple(self._read_spatial_steps(level)),
            carry=self.carries[level],
        )

    def _read_class_amounts(
        self, kind: str, level: int, amounts: dict[str, float]
    ) -> tuple[tuple[str, float], ...]:
        """Add the level's `priors` or `final` statement to `amounts`. Return the pairs."""
        scope = self.scope
        node = self._get_unique_node(self._get_level_entries(kind, level), f"{kind} {level + 1}")
        for token, amount in (pair.children for pair in node.children[1::2]) if node else ():
            name = scope.resolve_name("class", token, scope.classes)
            if name in amounts:
                scope.report_error(
                    token, f"{token.text} has two values on this level", "remove one"
                )
            elif name is not None:
                amounts[name] = scope.read_number(amount, -MAX_WEIGHT, MAX_WEIGHT)
        return tuple(amounts.items())

    def _read_spatial_steps(self, level: int) -> Iterator[Recipe]:
        entries = self._get_level_entries("step", level)
        for number, entry in enumerate(entries, 1):
            self.comments[f"step {level + 1} {number}"] = entry.comments
            if step := read_call(self.scope, entry.node.children[1], level, SPATIAL_STEPS):
                is_last = number == len(entries) and level == len(self.carries) - 1
                if step.name == "interpolate" and not is_last:
                    self.scope.report_error(
                        entry.node,
                        "nothing can follow interpolate()",
                        "make it the last step of the last level",
                    )
                yield step

    def _read_unknown_tests(self) -> UnknownTests:
        scope, last_level = self.scope, len(self.carries) - 1
        bounds_by_class: dict[str, NoveltyBounds] = {}
        for node, comments, _ in self.entries["envelope"]:
            bounds = read_novelty_bounds(scope, node, comments, last_level)
            if bounds and bounds_by_class.setdefault(bounds.class_name, bounds) is not bounds:
                scope.report_error(
                    node.children[2],
                    f"{format_name(bounds.class_name)} has two tests for unknown",
                    "put all their selectors in one",
                )
        steps = []
        for number, (node, comments, _) in enumerate(self.entries["unknown_step"], 1):
            self.comments[f"unknown step {number}"] = comments
            steps.append(read_call(scope, node.children[2], last_level, NOVELTY_STEPS))
        no_evidence = self._get_unique_node(self.entries["no_evidence"], "unknown") is not None
        return UnknownTests(no_evidence, (*bounds_by_class.values(),), (*filter(None, steps),))

    def _read_costs(self) -> tuple[Cost, ...]:
        costs: dict[tuple[str, str | None], Cost] = {}
        for node, comments, _ in self.entries["cost"]:
            if cost := read_cost(self.scope, node):
                if costs.setdefault((cost.actual, cost.called), cost) is not cost:
                    self.scope.report_error(node, "this error has two costs", "remove one")
                self.comments[f"cost {format_misclassification(cost)}"] = comments
        return tuple(costs.values())

    def _read_region_stage(self) -> RegionStage | None:
        """Read the region statements like those of a table whose columns are the measurements."""
        entries = self.region_entries
        nodes = [entry.node for group in entries.values() for entry in group]
        if not nodes or (scope := create_region_scope(self.scope, nodes)) is None:
            return None
        attributes = tuple(a for a in self._read_attributes(scope, entries) if a.is_derived)
        rules, steps = _read_rules(scope, entries["rule"]), []
        for number, (node, comments, _) in enumerate(entries["step"], 1):
            self.comments[f"region step {number}"] = comments
            steps.append(read_call(self.scope, node.children[1], 0, REGION_STEPS))
        unit_node = self._get_unique_node(entries["region_unit"], "region lengths")
        unit = scope.read_name(unit_node.children[-1]) if unit_node else PIXEL_UNIT
        stage = RegionStage(attributes, rules, steps=tuple(filter(None, steps)), unit=unit)
        check_region_stage(self.scope, stage, nodes)
        return stage

    def _check_input_type(self) -> None:
        """Report table statements in rules for images, and image statements in rules for tables."""
        scope = self.scope
        if scope.image is not None:
            nodes = [entry.node for kind in _TABLE_STATEMENTS for entry in self.entries[kind]]
            nodes += [t for e in self.entries["attribute"] for t in find_children(e.node, "trait")]
            for keyword in (node.children[0] for node in nodes):
                scope.report_error(
                    keyword, f"only rules for tables have '{keyword.text}'", "remove it"
                )
        elif not scope.suppresses_missing_image:
            entries = [entry for kind in _SPATIAL_STATEMENTS for entry in self.entries[kind]]
            for entry in entries + [entry for entry in self.entries["level"] if entry.level]:
                scope.report_error(
                    entry.node,
                    "only rules for images have levels and spatial steps",
                    "remove it, or add a line 'image' if the rules are for images",
                )

    def _check_match_mode(self, rulebase: RuleBase) -> None:
        """Report costs without evidence matching, and flexible matching without ranges."""
        scope = self.scope
        if rulebase.image is None and rulebase.costs and rulebase.match is not Match.EVIDENCE:
            scope.report_error(
                self.entries["cost"][0].node,
                f"costs weigh probabilities, and {rulebase.match} matching gives none",
                "remove it, or use 'match evidence'",
            )
        if rulebase.match is not Match.FLEXIBLE or scope.may_declare("match"):
            return
        graded_names = {name for rule in rulebase.rules for name in list_graded_attributes(rule)}
        for attribute in rulebase.attributes:
            if attribute.name in graded_names and not attribute.supports_flexible_match:
                is_date = attribute.kind is AttributeType.DATE
                example = "date 2020-01-01..2029-12-31" if is_date else "number 0..9"
                scope.report_error(
                    scope.definitions["attribute", attribute.name, ""],
                    f"flexible matching needs the range of {format_name(attribute.name)}",
                    f"declare it as in '{example}', or use 'match strict' or weights",
                )


def _read_rules(scope: Scope, entries: Sequence[_Entry]) -> tuple[Rule, ...]:
    return tuple(filter(None, (read_rule(scope, *entry) for entry in entries)))
