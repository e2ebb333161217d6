"""Propose rule edits that give a sample its expected class, and measure their side effects."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from rulekb.engine.rows import build_cost_matrix
from rulekb.evaluation.constraints import find_violations
from rulekb.evaluation.rule_tests import run_rule_tests
from rulekb.model import Attribute, RuleBase
from rulekb.model.explanation import Explanation
from rulekb.model.pixels import Array
from rulekb.model.rulebase import filter_tested_attributes
from rulekb.prediction.datasets import Batch, SampleSelection
from rulekb.queries.foil import grow_conditions
from rulekb.queries.rule_edits import EditGenerator, EditSeries, RuleEdit
from rulekb.tiles import T

_MAX_PROPOSALS = 3
_MAX_EVALUATED_EDITS = 10  # Of existing rules. Each needs another classification of all the data.
_MAX_SAMPLED_BATCHES = 30
_SAMPLES_PER_BATCH = 2000
_UNDECLARED_CLASS = 256  # The number for a true class that the rule base lacks.

BatchMapper = Callable[[Callable[[Batch], Any]], Iterable[Any]]
"""Applies a function to each batch of the data on which edits are evaluated."""


class Proposal(NamedTuple):
    """An edit, described by `text`, and the edited `rulebase`.

    `changes` counts the labels that it changes in the data. `mends` and `breaks` count those
    that become correct and incorrect, and are None if the data has no true classes. `fails` names
    the tests in the rule file that passed before the edit and fail after it.
    """

    text: str
    rulebase: RuleBase
    changes: int
    mends: int | None
    breaks: int | None
    fails: tuple[str, ...]


@dataclass(frozen=True)
class Proposals:
    """The `edits`, best first, that give the sample at `location` the `expected_class`.

    There are none if that is already its `label`. They were evaluated on `sample_count`
    samples, each of which is a `unit`: a pixel or a row. `notes` name the labelled data that could
    not be read.
    """

    location: str
    label: str | None
    expected_class: str
    edits: tuple[Proposal, ...]
    sample_count: int
    unit: str
    notes: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return the keys that `explain --should-be --json` adds."""
        keys = "text", "changes", "mends", "breaks", "fails"
        edits = [{key: getattr(edit, key) for key in keys} for edit in self.edits]
        return {"should_be": self.expected_class, "edits": edits, "judged_on": self.sample_count}


def propose_edits(
    explanation: Explanation,
    selection: SampleSelection,
    map_batches: BatchMapper,
    check_cancelled: Callable[[], None] = lambda: None,
) -> Proposals:
    """Propose edits that give the row, pixel or region `selection` its expected class.

    `explanation` explains `selection`, and its `why_not` is the expected class. Each
    candidate is run by the engine, first on `selection` and then on all the data, through
    `map_batches`. `check_cancelled` is called between steps, and may raise to stop the search.
    """
    engine, expected_class = selection[0][0].engine, explanation.why_not
    assert expected_class is not None
    rulebase: RuleBase = engine.rulebase
    # New rules may test only the attributes that classification computes anyway.
    if rulebase.image:
        unit = "pixel"
        attributes = filter_tested_attributes(rulebase.attributes, rulebase.enabled_rules)
    else:
        unit, attributes = "row", engine.attributes
    proposals = Proposals(explanation.location, explanation.label, expected_class, (), 0, unit)
    # Only the rules before the region stage are edited.
    explanation = explanation.region.pixels if explanation.region else explanation
    if expected_class in (proposals.label, explanation.label):
        return proposals

    evaluator = _EditEvaluator(engine, selection, expected_class, check_cancelled)
    generator = EditGenerator(rulebase, explanation, expected_class)
    selected_values = np.hstack(
        [batch.compute_values_at(attributes, indices) for batch, indices in selection]
    )
    samples = _subsample_evenly(map_batches(partial(evaluator.sample_batch, attributes)))
    no_samples = selected_values[:, :0], np.empty(0)
    values, weights = map(np.hstack, zip(no_samples, *samples, strict=True))
    new_conditions = grow_conditions(attributes, selected_values, values, weights)
    candidates = [
        *islice(evaluator.find_weakest_fixes(generator.edit_rules()), _MAX_EVALUATED_EDITS),
        *evaluator.find_weakest_fixes(map(generator.add_rule, new_conditions)),
    ]
    violations = _list_violated_constraints(rulebase)
    edits = [edit for edit in candidates if _list_violated_constraints(edit.rulebase) <= violations]
    if not edits:
        return proposals
    ranked, sample_count = evaluator.rank_edits(edits, map_batches)
    return replace(proposals, edits=ranked[:_MAX_PROPOSALS], sample_count=sample_count)


class _EditEvaluator:
    """Runs edited rule bases. Where the data has no true classes, its current labels are used."""

    def __init__(
        self,
        engine: Any,
        selection: SampleSelection,
        expected_class: str,
        check_cancelled: Callable[[], None],
    ) -> None:
        self._engine, self._selection, self._check_cancelled = engine, selection, check_cancelled
        numbers = list(engine.rulebase.class_numbers)
        self._expected_number = numbers[engine.rulebase.class_names.index(expected_class)]
        self._truth_to_number = np.full(256, _UNDECLARED_CLASS, np.int16)
        self._truth_to_number[: len(numbers) + 1] = 0, *numbers
        # The costs by true and predicted class number. Unknown costs as much as the worst error.
        cost_matrix = build_cost_matrix(engine.rulebase)
        self._costs = np.zeros((_UNDECLARED_CLASS + 1, 256))
        self._costs[numbers, 0] = cost_matrix.max(axis=1)
        self._costs[np.ix_(numbers, numbers)] = cost_matrix

    def find_weakest_fixes(self, all_series: Iterable[EditSeries]) -> Iterator[RuleEdit]:
        """Yield from each series the weakest edit that fixes the selection, if any does."""
        for series in all_series:
            if series and self._fixes_selection(series[-1]):
                yield series[
                    bisect_left(series, True, hi=len(series) - 1, key=self._fixes_selection)
                ]

    def sample_batch(self, attributes: Sequence[Attribute], batch: Batch) -> tuple[Array, Array]:
        """Return the values, of shape (attributes, samples), and the weights of a subsample.

        A weight is the cost that giving the expected class would save, summed over the samples
        that the drawn one represents.
        """
        truth = self._get_truth(batch)
        savings = (
            self._costs[truth, batch.labels.ravel()] - self._costs[truth, self._expected_number]
        )
        sampled_indices, weights = [], []
        for indices in map(np.flatnonzero, (savings > 0, savings < 0)):
            # The stride is odd, so that it does not align with a pixel grid.
            stride = len(indices) // _SAMPLES_PER_BATCH // 2 * 2 + 1
            sampled_indices.append(indices[::stride])
            weights.append(stride * savings[indices[::stride]])
        values = batch.compute_values_at(attributes, np.concatenate(sampled_indices))
        return values, np.concatenate(weights)

    def rank_edits(
        self, edits: Sequence[RuleEdit], map_batches: BatchMapper
    ) -> tuple[tuple[Proposal, ...], int]:
        """Return the best edit of each subject, best first, and the number of samples evaluated.

        Edits rank by the number of newly failed tests, the added cost, and the changed labels.
        """
        old_failures = _list_failed_tests(self._engine.rulebase)
        engines = [self._compile_edit(edit) for edit in edits]
        has_truth, sample_count, totals = False, 0, np.zeros((len(edits), 4))
        for batch_has_truth, count, effects in map_batches(partial(self._measure_effects, engines)):
            has_truth, sample_count = has_truth or batch_has_truth, sample_count + count
            totals += effects
        ranking = []
        for edit, (changed, fixed, broken, added_cost) in zip(edits, totals, strict=True):
            fails = tuple(t for t in _list_failed_tests(edit.rulebase) if t not in old_failures)
            mends, breaks = (int(fixed), int(broken)) if has_truth else (None, None)
            proposal = Proposal(edit.text, edit.rulebase, int(changed), mends, breaks, fails)
            ranking.append(((len(fails), added_cost, changed), edit.subject, proposal))
        best_by_subject: dict[str, Proposal] = {}
        for _, subject, proposal in sorted(ranking, key=lambda entry: entry[0]):
            best_by_subject.setdefault(subject, proposal)
        return tuple(best_by_subject.values()), sample_count

    def _compile_edit(self, edit: RuleEdit) -> Any:
        self._check_cancelled()
        return type(self._engine)(edit.rulebase, self._engine.match, self._engine.closed_set)

    def _fixes_selection(self, edit: RuleEdit) -> bool:
        """Return whether `edit` gives most of the selected samples the expected class."""
        engine = self._compile_edit(edit)
        labels = [batch.classify_with(engine).ravel()[index] for batch, index in self._selection]
        return bool((np.concatenate(labels) == self._expected_number).mean() > 0.5)

    def _measure_effects(self, engines: Sequence[Any], batch: Batch) -> tuple[bool, int, Array]:
        """Return whether `batch` has true classes, its sample count, and the engines' effects.

        The effects have the shape (engines, 4): the numbers of changed, fixed and broken labels,
        and the added cost.
        """
        truth, has_truth, effects = self._get_truth(batch), batch.truth is not None, []
        is_evaluated = (truth > 0) | (not has_truth)
        for engine in engines:
            self._check_cancelled()
            old, new = batch.labels.ravel(), batch.classify_with(engine).ravel()
            changed = np.flatnonzero((old != new) & is_evaluated)
            true, old, new = truth[changed], old[changed], new[changed]
            added_cost = (self._costs[true, new] - self._costs[true, old]).sum()
            effects.append((len(changed), (new == true).sum(), (old == true).sum(), added_cost))
        return has_truth, int(is_evaluated.sum()), np.array(effects)

    def _get_truth(self, batch: Batch) -> Array:
        return (batch.labels if batch.truth is None else self._truth_to_number[batch.truth]).ravel()


def _subsample_evenly(batch_samples: Iterable[T]) -> list[T]:
    """Return at most `_MAX_SAMPLED_BATCHES` of `batch_samples`, spread over all of them."""
    selected, stride = [], 1
    for index, samples in enumerate(batch_samples):
        if index % stride == 0:
            selected.append(samples)
        if len(selected) > _MAX_SAMPLED_BATCHES:
            selected, stride = selected[::2], 2 * stride
    return selected


def _list_failed_tests(rulebase: RuleBase) -> list[str]:
    failures = run_rule_tests(rulebase).failures if rulebase.tests else ()
    return [failure.test.name for failure in failures]


def _list_violated_constraints(rulebase: RuleBase) -> set[str]:
    return {violation.constraint for violation in find_violations(rulebase)}
