"""The entry points that turn rule text into a rule base, or into a list of problems.

The parser's modules are imported on first use, because Lark is slow to import.
"""

from __future__ import annotations

import gc
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from rulekb.errors import RulekbError
from rulekb.files import PathLike
from rulekb.language.problems import ParseAborted, Problem, Report, RulesError
from rulekb.limits import MAX_RULE_FILE_BYTES
from rulekb.model import Level, Rule, RuleBase

if TYPE_CHECKING:
    from rulekb.language.scope import Scope

_SIZE_LIMIT_MESSAGE = f"a rule file has at most {MAX_RULE_FILE_BYTES // 2**20} MiB"


@dataclass(frozen=True)
class Analysis:
    """A parsed text. `rulebase` omits statements with errors, and `scope` locates all names."""

    rulebase: RuleBase
    scope: Scope

    @property
    def problems(self) -> list[Problem]:
        """The errors and warnings, in the order of the text."""
        return self.scope.report.sorted_problems

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "error"]


def analyse_text(text: str, warnings: bool = True) -> Analysis:
    """Parse as much of `text` as possible, without raising. `warnings` also runs the linter."""
    from rulekb.language.builder import RuleBaseBuilder
    from rulekb.language.scope import Scope
    from rulekb.language.syntax import parse_statements

    scope, rulebase = Scope(Report(text)), RuleBase("", (), (Level(),))
    if len(text) > MAX_RULE_FILE_BYTES:
        scope.report.add_error((0, 0), _SIZE_LIMIT_MESSAGE, "use fewer rules")
        return Analysis(rulebase, scope)
    with suppress(ParseAborted), pause_garbage_collection():
        rulebase = RuleBaseBuilder(scope, parse_statements(scope.report)).build_rulebase()
        if warnings:
            from rulekb.language.lint import lint_rulebase

            lint_rulebase(scope, rulebase)
    return Analysis(rulebase, scope)


def list_problems(text: str) -> list[Problem]:
    """Return all errors and warnings in `text`, sorted by location."""
    return analyse_text(text).problems


def parse(text: str, file: PathLike | None = None) -> RuleBase:
    """Return the rule base in `text`, or raise a `RulesError` that names `file`."""
    analysis = analyse_text(text, warnings=False)
    if errors := analysis.errors:
        raise RulesError(errors, file)
    return analysis.rulebase


def parse_rule(
    text: str, rulebase: RuleBase, level: int = 0, replacing: str | None = None
) -> tuple[Rule | None, list[Problem]]:
    """Parse `text` as one rule for the stage of `rulebase` with the index `level`.

    `replacing` names the rule that it will replace, if any. Returns the rule and its problems.
    The rule is None if any problem is an error.
    """
    from rulekb.language.single_rule import read_single_rule

    report, rule = Report(text), None
    with suppress(ParseAborted):
        rule = read_single_rule(report, rulebase, level, replacing)
    old_rule = next((r for r in rulebase.rules if r.name == replacing), None)
    if rule and old_rule and rule.stamp is None and rule.stats and rule.stats == old_rule.stats:
        # Statistics without a stamp describe the old rule, so an edit must make them stale too.
        stamped_rule = replace(rule, stamp=old_rule.with_statistics().stamp)
        rule = stamped_rule if stamped_rule.stale else rule
    return None if report.error_count else rule, report.sorted_problems


def read_rules(path: PathLike) -> RuleBase:
    """Read and parse the rule file at `path`."""
    return parse(read_text(path), path)


def read_text(path: PathLike) -> str:
    """Return the text of the rule file at `path`, with its original line endings."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_RULE_FILE_BYTES + 1)
    except OSError as error:
        raise RulekbError(f"cannot be read: {error.strerror or error}", path) from error
    if len(data) > MAX_RULE_FILE_BYTES:
        raise RulekbError(f"is too large: {_SIZE_LIMIT_MESSAGE}", path)
    try:
        return data.decode(json.detect_encoding(data))  # UTF-8, unless there is a byte-order mark.
    except UnicodeDecodeError as error:
        valid_lines = error.object[: error.start].split(b"\n")
        location = f"{len(valid_lines)}:{len(valid_lines[-1]) + 1}"
        message = "this is not Unicode text; if it is a rule file, save it as UTF-8"
        raise RulekbError(message, path, location) from error


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable the cycle collector, whose scans would double the time to parse a large file."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
