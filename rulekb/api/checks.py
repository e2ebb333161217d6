"""The public functions `check` and `format_file`."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from rulekb import store
from rulekb.api.keywords import check_keywords
from rulekb.errors import RulekbError
from rulekb.files import EditedFile, PathLike, atomic_write
from rulekb.io.images.options import DEFAULT_READ_OPTIONS, Reading
from rulekb.language import Problem, analyse_text, format_rulebase, parse, read_text
from rulekb.language.conditions import get_rule_name_token, warn_about_rule
from rulekb.language.literals import format_name
from rulekb.language.problems import ParseAborted
from rulekb.language.undecidable_rules import group_undecidable_rules
from rulekb.model import Match, Rule, RuleBase
from rulekb.model.training import ProgressCallback, ignore_progress
from rulekb.names import pluralize
from rulekb.prediction.inputs import Data, LabelOptions

if TYPE_CHECKING:
    from rulekb.evaluation.rule_statistics import RuleStatistics
    from rulekb.io.masks.legend import LegendSource
    from rulekb.io.masks.mask import ZeroMode
    from rulekb.language.scope import Scope

_MAX_UNTESTED_RULES_IN_MESSAGE = 30


@dataclass(frozen=True, repr=False)
class CheckReport:
    """The `problems` in the rule file `name`.

    `statistics` has each rule's coverage and precision, if data was given and the file has no
    errors. `untested` names the rules that fire in none of the file's tests, if it has any tests.
    """

    name: str
    problems: tuple[Problem, ...]
    rulebase: RuleBase
    statistics: RuleStatistics | None = None
    untested: tuple[str, ...] = ()

    @property
    def errors(self) -> tuple[Problem, ...]:
        return tuple(problem for problem in self.problems if problem.severity == "error")

    @property
    def summary(self) -> str:
        """One line with the numbers of errors, warnings and passed tests."""
        counts = {"error": len(self.errors), "warning": len(self.problems) - len(self.errors)}
        text = " and ".join(pluralize(count, noun) for noun, count in counts.items() if count)
        text = text or f"no problems in {pluralize(len(self.rulebase.all_rules), 'rule')}"
        if self.rulebase.tests and not self.errors:
            text += f"; {pluralize(len(self.rulebase.tests), 'test')} passed"
        return f"{self.name}: {text}"

    def to_dict(self) -> dict[str, Any]:
        """Return what `rulekb check --json` prints."""
        performances = self.statistics.rules if self.statistics else ()
        return {
            "file": self.name,
            "problems": [asdict(problem) for problem in self.problems],
            "rules": [
                {"name": rule.name, "fires": count, "coverage": coverage, "precision": precision}
                for rule, count, coverage, precision in performances
            ],
            "tests": len(self.rulebase.tests),
            "untested": list(self.untested),
        }

    def __repr__(self) -> str:
        return "\n".join([*(problem.render(self.name) for problem in self.problems), self.summary])


@check_keywords
def check(
    rules: PathLike | RuleBase,
    data: Data = None,
    *,
    masks: Data = None,
    classes: LegendSource | None = None,
    zero: ZeroMode | None = None,
    reading: Reading = DEFAULT_READ_OPTIONS,
    target: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> CheckReport:
    """Report every error and warning in `rules`. Failed tests and broken constraints are errors.

    Unless `rules` is a rule file, line numbers refer to its exported text. With `data`, labelled
    as for `KnowledgeBase.evaluate`, the report also has each rule's coverage and precision.
    """
    if isinstance(rules, RuleBase):
        name, text = "rules", format_rulebase(rules)
    elif store.is_database(rules):
        name, text = str(rules), format_rulebase(store.load_rulebase(rules))
    else:
        name, text = str(rules), read_text(rules)
    return check_text(
        name, text, data, LabelOptions(masks, classes, zero, reading, target), progress
    )


def check_text(
    name: str, text: str, data: Data, label_options: LabelOptions, progress: ProgressCallback
) -> CheckReport:
    """Check `text`, the contents of the rule file `name`. See `check`."""
    analysis = analyse_text(text)
    if analysis.errors:
        return CheckReport(name, tuple(analysis.problems), analysis.rulebase)
    untested = _verify_behaviour(analysis.scope, analysis.rulebase)
    statistics = None
    if data is not None:
        from rulekb.evaluation.rule_statistics import compute_rule_statistics

        statistics = compute_rule_statistics(analysis.rulebase, data, label_options, progress)
        message = f"never fires on these {statistics.sample_count:,} {statistics.unit}s"
        for performance in statistics.rules:
            if not performance.fire_count:
                advice = "check its selectors; it may still count on other data"
                warn_about_rule(analysis.scope, performance.rule, message, advice)
    return CheckReport(name, tuple(analysis.problems), analysis.rulebase, statistics, untested)


def _verify_behaviour(scope: Scope, rulebase: RuleBase) -> tuple[str, ...]:
    """Report broken constraints and failed tests to `scope`. Returns the untested rules' names."""
    weights = (
        conclusion.weight
        for rule in rulebase.enabled_rules
        if rule.affects_scores
        for conclusion in rule.conclusions
    )
    if rulebase.match is Match.EVIDENCE and None in weights:
        if rulebase.tests:
            token = scope.definitions["test", rulebase.tests[0].name, ""]
            message = "no test can run until every rule has its weight"
            scope.report_error(token, message, "run 'rulekb refit'")
        return ()
    with suppress(ParseAborted):  # The scope raises it at the maximum number of errors.
        if any(attribute.raises or attribute.lowers for attribute in rulebase.attributes):
            _verify_constraints(scope, rulebase)
        if rulebase.image is None and (rules_by_input := group_undecidable_rules(rulebase)):
            _report_missing_inputs(scope, rulebase, rules_by_input)
        if rulebase.tests:
            return _run_tests(scope, rulebase)
    return ()


def _verify_constraints(scope: Scope, rulebase: RuleBase) -> None:
    from rulekb.evaluation.constraints import find_violations

    advice = "change the rule, or remove the constraint from the attribute"
    for constraint, rule, evidence in find_violations(rulebase, include_sampled=True):
        if evidence is None:
            message = f"may break the constraint that {constraint}, which could not be proved"
            fix = (
                "inspect the rule: only a sample of cases, if any, was tested; "
                "a proof needs weighted rules with <, <=, > or >= on the attribute itself"
            )
            warn_about_rule(scope, rule, message, fix)
        else:
            token = get_rule_name_token(scope.syntax_nodes[id(rule)])
            message = f"the rule {format_name(rule.name)} breaks the constraint that {constraint}"
            scope.report_error(token, f"{message}: {evidence}", advice)


def _report_missing_inputs(
    scope: Scope, rulebase: RuleBase, rules_by_input: dict[str, list[Rule]]
) -> None:
    from rulekb.evaluation.missing_inputs import find_undeciding_inputs

    for name, has_example in find_undeciding_inputs(rulebase, rules_by_input):
        token = scope.definitions["attribute", name, ""]
        message = f"the label can be unknown because {token.text} is missing"
        if not has_example:
            message = f"could not prove that the label is known where {token.text} is missing"
            message += "; only a sample of cases was tested"
        fix = (
            "if that is meant, add a test that omits it and expects unknown; "
            f"if not, mark it required, or test [{token.text} = ?] or [{token.text} <> ?]"
        )
        scope.report_warning(token, message, fix)


def _run_tests(scope: Scope, rulebase: RuleBase) -> tuple[str, ...]:
    from rulekb.evaluation.rule_tests import run_rule_tests

    failures, untested = run_rule_tests(rulebase)
    for test, message in failures:
        advice = "change the rules, or the test; 'rulekb ask' explains its case"
        token = scope.definitions["test", test.name, ""]
        scope.report_error(token, f"the test {token.text} fails: {message}", advice)
    if untested:
        names = [format_name(rule.name) for rule in untested[1:]]
        if (omitted_count := len(names) - _MAX_UNTESTED_RULES_IN_MESSAGE) > 0:
            names[-omitted_count:] = [f"{omitted_count:,} more"]
        message = "is exercised by no test" + (f", nor are {', '.join(names)}" if names else "")
        warn_about_rule(scope, untested[0], message, "add a test in which it fires")
    return tuple(rule.name for rule in untested)


@check_keywords
def format_file(path: PathLike, write: bool = True) -> bool:
    """Rewrite the rule file `path` in the canonical layout, unless `write` is False.

    Returns True if formatting changes the file.
    """
    if store.is_database(path):
        message = "is not a rule file; 'rulekb export' writes a knowledge base as one"
        raise RulekbError(message, path)
    text = read_text(path)
    formatted = format_rulebase(parse(text, path))
    if formatted != text and write:
        with atomic_write(EditedFile(path)) as temporary_path:
            temporary_path.write_bytes(formatted.encode())
    return formatted != text
