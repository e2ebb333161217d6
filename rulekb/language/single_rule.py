"""Reading of one rule in the context of an existing rule base."""

from dataclasses import replace

from rulekb.language.comments import attach_comments
from rulekb.language.conditions import get_rule_name_token, list_graded_attributes, read_rule
from rulekb.language.formulas import check_dependencies
from rulekb.language.hints import STATEMENT_FORMS
from rulekb.language.lint import lint_rule
from rulekb.language.literals import format_name
from rulekb.language.problems import Report
from rulekb.language.region_statements import (
    check_region_stage,
    create_region_scope,
    strip_region_keyword,
)
from rulekb.language.scope import Scope
from rulekb.language.syntax import parse_statements
from rulekb.model import Match, RegionStage, Rule, RuleBase


def read_single_rule(
    report: Report, rulebase: RuleBase, level: int, replacing: str | None
) -> Rule | None:
    """Read the text of `report` as one rule, and add its problems to `report`.

    `level` is an index in `rulebase.stages`. The rule may reuse the name `replacing`.
    """
    parsed_text = parse_statements(report)
    if report.error_count:
        return None
    trees = [statement.tree for statement in parsed_text.statements if statement.tree]
    file_scope = Scope(report, rulebase.match, rulebase.image, list(rulebase.class_names))
    if not trees:
        report.add_error((0, 0), "there is no rule here", f"the form is: {STATEMENT_FORMS['rule']}")
        return None
    if len(trees) > 1 or trees[0].data != "rule":
        file_scope.report_error(trees[-1], "only one rule is allowed here", "remove this statement")
        return None
    node, is_regional = strip_region_keyword(trees[0]), level == len(rulebase.levels)
    if (node != trees[0]) != is_regional:
        file_scope.report_error(
            trees[0],
            f"the rules here are {'' if is_regional else 'not '}over regions",
            "begin with 'region rule'"
            if is_regional
            else "add it beside another rule over regions",
        )
        return None
    scope = (is_regional and create_region_scope(file_scope, [node])) or file_scope
    for index, stage in enumerate(rulebase.stages[level:] if is_regional else rulebase.levels):
        for attribute in stage.attributes:
            scope.add_attribute(attribute, index)
    comments, end_comments = attach_comments(parsed_text, report.text)
    lines_below = tuple(line for paragraph in end_comments.apart for line in paragraph)
    rule = read_rule(scope, node, replace(comments, above=comments.above + lines_below), level)
    if rule is None:
        return None
    token = get_rule_name_token(node)
    if rule.name != replacing and any(other.name == rule.name for other in rulebase.all_rules):
        scope.report_error(token, f"the rule {token.text} exists already", "choose another name")
    if is_regional:
        check_region_stage(file_scope, RegionStage(rules=(rule,)), [node])
        return rule
    for name in list_graded_attributes(rule):
        if rulebase.match is Match.FLEXIBLE and not scope.attributes[name].supports_flexible_match:
            scope.report_error(
                token,
                f"flexible matching needs the range of {format_name(name)}",
                "declare one in the rule file, or test another attribute",
            )
    check_dependencies(scope, [rule, *(r for r in rulebase.rules if r.name != replacing)], token)
    lint_rule(scope, rule)
    return rule
