"""The search for the smallest change to a case that gives another class.

Smallest means the fewest attributes, and then the least distance. The search is breadth-first over
sets of single-value changes: all sets of one change, then all of two, and so on. When a round
would exceed the budget, it becomes a beam search. That extends only the most promising sets, and
adds the sets that make one rule of a target class fire.

`change_sets` always has the shape (sets, set size), and holds indices of candidate changes.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import compress

import numpy as np

from rulekb.engine.rows import RowEngine
from rulekb.engine.scoring import evaluate_selector
from rulekb.model import Selector
from rulekb.model.pixels import Array
from rulekb.queries.value_changes import build_domains, list_candidate_changes

MAX_ALTERNATIVES = 2
_SELECTOR_TESTS_PER_ROUND = 2e8
_BATCH_SIZE = 8192


class CounterfactualSearch:
    """A search from the encoded `values`, of shape (attributes,), of one case.

    `target_mask`, of shape (classes,), marks the classes that count as success. `fixed` and
    `obey_mutability` are passed to `list_candidate_changes`.
    """

    def __init__(
        self,
        engine: RowEngine,
        values: Array,
        target_mask: Array,
        fixed: Collection[str],
        obey_mutability: bool = True,
    ) -> None:
        self._engine, self._values, self._target_mask = engine, values, target_mask
        self._changes = list_candidate_changes(engine, values, fixed, obey_mutability)
        self._domains = build_domains(engine)
        attribute_indices = self._changes.attribute_indices.tolist()
        self._uses_grid = any(self._domains[index].is_graded for index in set(attribute_indices))
        tests_per_case = engine.rulebase.condition_count + 10 * (len(values) + len(target_mask))
        self._max_sets = max(
            _SELECTOR_TESTS_PER_ROUND / tests_per_case / (8 if self._uses_grid else 1),
            4 * len(attribute_indices),
        )

    def find_decisive_attributes(self) -> list[str]:
        """Return the names of the attributes for which a single change succeeds."""
        attribute_indices = self._changes.attribute_indices
        succeeded, _ = self._evaluate_sets(np.arange(len(attribute_indices))[:, None])
        return [self._engine.attributes[i].name for i in np.unique(attribute_indices[succeeded])]

    def iter_solutions(self) -> Iterator[tuple[Array, bool]]:
        """Yield the encoded values of each changed case, and whether it is proven smallest.

        The smallest comes first. Each later one omits an attribute of every earlier one, and
        changes at most one attribute more than the first.
        """
        attribute_indices = self._changes.attribute_indices
        solved: list[Array] = []  # The attribute indices of each solution so far.
        change_sets, margins = np.empty((1, 0), np.intp), np.zeros(1)
        exhaustive, seeds = True, dict[int, list[list[int]]]()
        for size in range(1, len(np.unique(attribute_indices)) + 1):
            is_provable = exhaustive and not self._uses_grid
            is_last_round = bool(solved)
            max_sets = self._max_sets / (8 if is_last_round else 1)
            if exhaustive and size > 1 and self._count_extensions(change_sets).sum() > max_sets:
                exhaustive, seeds = False, self._build_seeds()
            if exhaustive:
                change_sets = self._extend_exhaustively(change_sets)
            else:
                change_sets = self._extend_beam(change_sets, margins, seeds.get(size, []))
            change_sets = change_sets[self._is_novel(change_sets, solved)]
            succeeded, margins = self._evaluate_sets(change_sets)
            for _ in range(2 * MAX_ALTERNATIVES):  # Some sets shrink to an earlier solution.
                if succeeded.any():
                    nearest = self._select_nearest(change_sets[succeeded], margins[succeeded])
                    best = nearest if exhaustive else self._shrink_set(nearest)
                    if self._is_novel(best[None], solved)[0]:
                        yield self._refine_values(best), is_provable and not solved
                        solved.append(attribute_indices[best])
                    succeeded &= self._is_novel(
                        change_sets, [attribute_indices[best], attribute_indices[nearest]]
                    )
            novel = self._is_novel(change_sets, solved)
            change_sets, margins = change_sets[novel], margins[novel]
            if is_last_round or not len(change_sets):
                return

    def _is_novel(self, change_sets: Array, solved: list[Array]) -> Array:
        """Return whether each set omits at least one attribute of every entry of `solved`."""
        novel = np.ones(len(change_sets), bool)
        for solution in solved:
            in_solution = np.isin(self._changes.attribute_indices, solution)
            novel &= in_solution[change_sets].sum(axis=1) < len(solution)
        return novel

    def _refine_values(self, change_set: Array) -> Array:
        """Apply `change_set`, and move each graded value back as far as the class allows."""
        case = self._apply_sets(change_set[None])
        for index in self._changes.attribute_indices[change_set].tolist():
            path = self._domains[index].interpolate_values(
                float(self._values[index]), float(case[index, 0])
            )
            trials = np.repeat(case, len(path), axis=1)
            trials[index] = path
            case[index] = path[self._evaluate_cases(trials)[0].argmax()]
        return case[:, 0]

    def _count_extensions(self, change_sets: Array) -> Array:
        """Return, for each set, the number of changes to attributes after its last one."""
        attribute_indices = self._changes.attribute_indices
        last = attribute_indices[change_sets[:, -1]] if change_sets.size else np.array([-1])
        return len(attribute_indices) - np.searchsorted(attribute_indices, last, "right")

    def _extend_exhaustively(self, change_sets: Array) -> Array:
        """Extend each set by each change to a later attribute, which gives every set once."""
        counts = self._count_extensions(change_sets)
        offsets = counts.cumsum() - len(self._changes.values)
        additions = np.arange(counts.sum()) - np.repeat(offsets, counts)
        return np.column_stack((np.repeat(change_sets, counts, axis=0), additions))

    def _extend_beam(self, change_sets: Array, margins: Array, seeds: list[list[int]]) -> Array:
        """Extend the sets with the best `margins` by any other attribute, and add `seeds`."""
        attribute_indices = self._changes.attribute_indices
        beam_width = max(1, int(self._max_sets / 8 / len(attribute_indices)))
        beam = change_sets[np.lexsort((self._sum_distances(change_sets), -margins))[:beam_width]]
        is_unused = (attribute_indices[beam][:, :, None] != attribute_indices).all(axis=1)
        parents, additions = np.nonzero(is_unused)
        extended = np.vstack((np.column_stack((beam[parents], additions)), *seeds))
        return np.unique(np.sort(extended, axis=1), axis=0)

    def _apply_sets(self, change_sets: Array) -> Array:
        """Return the changed cases, of shape (attributes, sets)."""
        cases = np.repeat(self._values[:, None], len(change_sets), axis=1)
        rows = self._changes.attribute_indices[change_sets]
        cases[rows, np.arange(len(change_sets))[:, None]] = self._changes.values[change_sets]
        return cases

    def _evaluate_sets(self, change_sets: Array) -> tuple[Array, Array]:
        succeeded, margins = np.empty(len(change_sets), bool), np.empty(len(change_sets))
        for start in range(0, len(change_sets), _BATCH_SIZE):
            batch = slice(start, start + _BATCH_SIZE)
            succeeded[batch], margins[batch] = self._evaluate_cases(
                self._apply_sets(change_sets[batch])
            )
        return succeeded, margins

    def _evaluate_cases(self, cases: Array) -> tuple[Array, Array]:
        """Return whether each case succeeds, and the lead of the best target class's score."""
        decisions, target_mask = self._engine.classify(cases), self._target_mask
        best_other = 0 if target_mask.all() else decisions.scores[~target_mask].max(axis=0)
        return (
            (decisions.index >= 0) & target_mask[decisions.index],
            decisions.scores[target_mask].max(axis=0) - best_other,
        )

    def _sum_distances(self, change_sets: Array) -> Array:
        return np.asarray(self._changes.distances[change_sets].sum(axis=1))

    def _select_nearest(self, change_sets: Array, margins: Array) -> Array:
        """Return the set with the least distance. Ties go to the largest margin."""
        order = np.lexsort((-margins, self._sum_distances(change_sets).round(12)))
        return np.asarray(change_sets[order[0]])

    def _shrink_set(self, change_set: Array) -> Array:
        """Drop changes, or replace them by shorter ones, for as long as the set still succeeds."""
        attribute_indices, _, distances = self._changes
        while True:
            size = len(change_set)
            subsets = np.array([np.delete(change_set, index) for index in range(size)])
            substitutions = [
                [*subset, substitute]
                for dropped, subset in zip(change_set, subsets, strict=True)
                for substitute in np.flatnonzero(
                    (distances < distances[dropped])
                    & ~np.isin(attribute_indices, attribute_indices[subset])
                )
            ]
            for neighbours in (subsets, np.array(substitutions, np.intp).reshape(-1, size)):
                succeeded, margins = self._evaluate_sets(neighbours)
                if succeeded.any():
                    change_set = self._select_nearest(neighbours[succeeded], margins[succeeded])
                    break
            else:
                return change_set

    def _build_seeds(self) -> dict[int, list[list[int]]]:
        """Return, by size, the nearest change sets that make a rule of a target class fire."""
        engine, changes = self._engine, self._changes
        target_classes = set(compress(engine.rulebase.class_names, self._target_mask))
        index_by_name = {attribute.name: i for i, attribute in enumerate(engine.attributes)}
        seeds = defaultdict(list)
        for rule in engine.rulebase.rules:
            if rule.disabled or rule.subject not in target_classes:
                continue
            change_by_attribute = {}
            for selector in rule.selectors:
                if not isinstance(selector, Selector) or selector.attribute not in index_by_name:
                    continue
                index = index_by_name[selector.attribute]
                attribute = engine.attributes[index]
                satisfying = np.flatnonzero(
                    (changes.attribute_indices == index)
                    & evaluate_selector(selector, attribute, changes.values)
                )
                already_holds = evaluate_selector(selector, attribute, self._values[[index]])[0]
                if len(satisfying) and not already_holds:
                    nearest = changes.distances[satisfying].argmin()
                    change_by_attribute[index] = int(satisfying[nearest])
            seeds[len(change_by_attribute)].append(list(change_by_attribute.values()))
        return seeds
