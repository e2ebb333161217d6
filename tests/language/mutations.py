"""Randomly mutated rule files, and the invariants that must hold for each of them."""

import re
from random import Random

from rulekb.language import analyse_text, format_rulebase, highlight_tokens, parse
from rulekb.language.tokens import KEYWORDS, SCANNER
from tests.language.models import generate_rulebase

_INSERTIONS = [
    *sorted(KEYWORDS),
    *"[](),:=?\"'#@\\<>-+.\n\t\r\0\ufeff\u2028“≥−%;{*/^±",
    *("+-", "any of (", "2 of (", "max(", "round(", "days("),
    *(
        "..",
        "<>",
        "==",
        "1e999",
        "-0",
        "0",
        "1.5",
        "300",
        "9" * 400,
        "2024-02-30",
        "9999-12-31",
        '""',
    ),
    *('"\\ud800"', '"\\x"', "@fffff", "# note\n", "\nlevel 2\n", "\nimage\n", "and", "or", "mean("),
]


def generate_mutated_files(count, seed=0):
    """Yield `count` rule texts with tokens deleted, inserted, replaced or copied."""
    rng = Random(seed)
    for file_index in range(count):
        if file_index % 20 == 0:
            original = format_rulebase(generate_rulebase(rng.random(), extended=file_index % 80))
            tokens = re.findall(r'"[^"\n]*"|\w+|\s+|.', original)
        mutated_tokens = list(tokens)
        for _ in range(rng.choice([1, 1, 1, 2, 3, 8])):
            index, operation = rng.randrange(len(mutated_tokens) + 1), rng.randrange(12)
            if operation < 3:
                del mutated_tokens[index : index + rng.choice([1, 1, 2, 10])]
            elif operation < 7:
                mutated_tokens[index : index + operation % 2] = [rng.choice(_INSERTIONS)]
            elif operation < 10:
                mutated_tokens[index : index + operation % 2] = [rng.choice(tokens)]
            elif operation == 10:
                start = rng.randrange(len(tokens))
                mutated_tokens[index:index] = tokens[start : start + rng.randint(2, 40)]
            else:
                del mutated_tokens[index:]
        yield "".join(mutated_tokens)


def check_parser_invariants(text):
    """Assert that each problem in `text` has a location, and that valid text round-trips.

    Returns whether `text` is valid.
    """
    analysis = analyse_text(text)
    lines = analysis.scope.report.lines
    list(highlight_tokens(text))
    for problem in analysis.problems:
        assert 1 <= problem.column <= len(lines[problem.line - 1]) + 1
        assert problem.fix
        assert problem.render("file").startswith(f"file:{problem.line}:{problem.column}: ")
    if analysis.errors:
        return False
    printed_text = format_rulebase(analysis.rulebase)
    assert format_rulebase(parse(printed_text)) == printed_text
    assert _list_comments(printed_text) == _list_comments("\n".join(lines))
    return True


def _list_comments(text):
    return sorted(
        match[0].rstrip() for match in SCANNER.finditer(text) if match.lastgroup == "COMMENT"
    )
