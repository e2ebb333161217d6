"""The rule language: its parser, printer and static checks. Only parsing imports Lark."""

from rulekb.language.analysis import (
    analyse_text,
    list_problems,
    parse,
    parse_rule,
    read_rules,
    read_text,
)
from rulekb.language.printer import (
    format_attribute,
    format_condition,
    format_formula,
    format_recipe,
    format_rule,
    format_rulebase,
    format_selector,
)
from rulekb.language.problems import Problem, RulesError
from rulekb.language.tokens import highlight_tokens

__all__ = [
    "Problem",
    "RulesError",
    "analyse_text",
    "format_attribute",
    "format_condition",
    "format_formula",
    "format_recipe",
    "format_rule",
    "format_rulebase",
    "format_selector",
    "highlight_tokens",
    "list_problems",
    "parse",
    "parse_rule",
    "read_rules",
    "read_text",
]
