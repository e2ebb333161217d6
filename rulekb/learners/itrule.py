"""ITRULE, the rule learner of Greenspan, Goodman, Chellappa and Anderson (1994).

Attributes are discretised, a bounded search finds each class's rules of highest J-measure, and
minimum description length (MDL) selects among them. For a rule "if y then x", the formulas use
p = p(x) and q = p(x|y). The module `greenspan` applies the learner to images.
"""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array
from scipy.special import softmax

from rulekb.features.compiled import kernel
from rulekb.learners.binning import Binning, build_ordered_binning
from rulekb.learners.examples import (
    create_rng,
    get_sample_weights,
    select_examples,
    subsample_examples,
)
from rulekb.learners.kmeans import compute_kmeans
from rulekb.learners.locked import LockedRules, extract_table_rules
from rulekb.learners.options import ItruleOptions
from rulekb.learners.rules import name_rules, round_priors, sort_rules
from rulekb.learners.statistics import (
    add_rule_statistics,
    compute_evidence,
    compute_j_bound,
    compute_j_measure,
)
from rulekb.learners.vetoes import Veto, build_vetoes, is_vetoed
from rulekb.model import Attribute, AttributeType, Conclusion, Level, Rule, RuleBase, Selector
from rulekb.model.pixels import Array
from rulekb.model.training import Examples, ProgressCallback, TrainingResult, ignore_progress

DEFAULT_ITRULE_OPTIONS = ItruleOptions()

_WEIGHT_DECIMALS = 2
_PSEUDOCOUNT = 0.05  # In samples. A larger value would weaken the rules that cover few samples.
_MAX_ROWS = 20_000  # Bounds the memory of MDL selection, which holds every candidate's rows.
_MIN_CLUSTERS = 4  # With K = 2, a two-class table would get only one threshold per column.
_EDGE_TOLERANCE = 0.05  # How far rounding may move an edge, in distances between its two means.
_MAX_NEGATED_VALUES = 32  # In a column with more values, excluding one carries little information.

Conjunction = tuple[tuple[int, int], ...]
"""Conditions as (variable index, code) pairs, in the order of the variables."""


class Variable(NamedTuple):
    """A discrete variable: the attribute at `attribute_index`, with one code for each bin."""

    attribute_index: int
    binning: Binning
    bin_codes: Array

    def encode_samples(self, values: Array) -> Array:
        """Return the code of each sample in `values`, which is (attributes, samples)."""
        column = values[self.attribute_index]
        bins = np.where(
            np.isnan(column), self.binning.size, self.binning.edges.searchsorted(column)
        )
        return np.asarray(self.bin_codes[bins])

    def build_selector(self, code: int) -> Selector:
        return self.binning.build_selector(self.bin_codes == code)


class Candidate(NamedTuple):
    """The rule "if `conjunction` then the class at `class_index`", with its J-measure."""

    j: float
    conjunction: Conjunction
    class_index: int


def learn_itrule(
    examples: Examples,
    options: ItruleOptions = DEFAULT_ITRULE_OPTIONS,
    *,
    max_conditions: int | None = None,
    seed: int = 0,
    keep: RuleBase | None = None,
    progress: ProgressCallback = ignore_progress,
) -> TrainingResult:
    """Learn weighted rules for a table, given the evidence of the locked rules of `keep`.

    The result has at most `max_conditions` conditions. `seed` only matters for a table that is
    large enough to be sampled.
    """
    locked = extract_table_rules("ITRULE rules", examples, keep, max_conditions)
    sample = subsample_examples(locked.bind_examples(examples), _MAX_ROWS, create_rng(seed))
    if sample.weights is not None:
        sample = replace(sample, weights=sample.weights / sample.weights.mean())

    progress("Clustering each attribute", 0.1)
    cluster_count = options.clusters or max(len(sample.classes), _MIN_CLUSTERS)
    variables = list(_discretise_table(sample, cluster_count))
    priors = compute_class_fractions(sample)
    selected = generate_rules(sample, variables, priors, locked.rules, options, progress)
    new_rules = finalise_rules(selected, sample, locked, max_conditions)
    rules = (*add_rule_statistics(locked.rules, sample), *new_rules)

    messages = []
    if len(examples.target) > _MAX_ROWS:
        messages.append(f"ITRULE learned from a sample of {len(sample.target):,} rows.")
    if not new_rules:
        messages.append("No new rule was worth its description length.")
    level = Level(sample.attributes, rules, round_priors(np.log(priors), sample.classes))
    rulebase = replace(locked.template, levels=(level,))
    return TrainingResult(rulebase, messages=tuple(messages))


def _discretise_table(examples: Examples, cluster_count: int) -> Iterator[Variable]:
    """Yield the variables for all columns. A missing value always has a code of its own.

    A nominal column with a few values becomes one binary variable per value, so that a rule can
    test for the value or against it.
    """
    for index, attribute in enumerate(examples.attributes):
        column = examples.values[index][np.isfinite(examples.values[index])]
        if attribute.kind is AttributeType.NOMINAL:
            binning = Binning(attribute, np.unique(column), is_integer=True)
        else:
            binning = _cluster_column(attribute, column, cluster_count)
        bins = np.arange(binning.size + 1)
        if binning.is_nominal and 2 < binning.size <= _MAX_NEGATED_VALUES:
            for value_bin in bins[:-1]:
                yield Variable(index, binning, np.append(bins[:-1] != value_bin, 2))
        else:
            yield Variable(index, binning, bins)


def _cluster_column(attribute: Attribute, column: Array, cluster_count: int) -> Binning:
    """Bin the finite values in `column` by k-means, at round numbers near the cluster borders."""
    distinct = np.unique(column)
    scale = np.abs(distinct).max(initial=1e-300)  # Keeps the squares of extreme values finite.
    means = compute_kmeans(column / scale, cluster_count)
    borders, margins = (means[1:] + means[:-1]) / 2, _EDGE_TOLERANCE * np.diff(means)
    below = distinct.searchsorted(scale * (borders - margins), "right") - 1
    above = distinct.searchsorted(scale * (borders + margins), "right")
    lows, highs = distinct.take([below, above], mode="clip")
    return build_ordered_binning(attribute, distinct, lows, highs)


def compute_class_fractions(examples: Examples) -> Array:
    """Return each class's fraction of the sample weight. An absent class counts as one sample."""
    totals = np.bincount(examples.target, examples.weights, len(examples.classes)).clip(1)
    return np.asarray(totals / totals.sum())


def generate_rules(
    examples: Examples,
    variables: Sequence[Variable],
    priors: Array,
    locked_rules: Sequence[Rule],
    options: ItruleOptions,
    progress: ProgressCallback,
) -> Iterator[Rule]:
    """Yield unnamed rules on `variables`, in the order in which MDL selects them.

    Scores start from the logarithm of `priors`, (classes,), plus the evidence of `locked_rules`.
    `examples` may end with samples of the unknown class, whose target is the number of classes.
    That class always scores 0. Its samples affect the selection, but not the search or the weights.
    """
    target, class_count = examples.target, len(examples.classes)
    sample_weights = get_sample_weights(examples)
    labelled_count = np.count_nonzero(target < class_count)
    codes = np.array([variable.encode_samples(examples.values) for variable in variables])
    labelled_codes = codes[:, :labelled_count]

    progress("Searching for rules", 0.3)
    candidates = find_best_rules(
        labelled_codes, target[:labelled_count], options.order, options.candidates, examples.weights
    )
    vetoes = build_vetoes(locked_rules, select_examples(examples, np.arange(labelled_count)))
    vetoed = {c.conjunction for c in candidates if _is_vetoed(c, vetoes, variables, labelled_codes)}
    shortest_by_coverage: dict[bytes, Conjunction] = {}
    permitted = (c.conjunction for c in candidates if c.conjunction not in vetoed)
    for conjunction in sorted(permitted, key=len):
        coverage = np.packbits(_match_conjunction(conjunction, labelled_codes)).tobytes()
        shortest_by_coverage.setdefault(coverage, conjunction)
    conjunctions = list(shortest_by_coverage.values())
    covered = [
        np.flatnonzero(_match_conjunction(conjunction, codes)) for conjunction in conjunctions
    ]

    progress("Choosing rules", 0.5)
    class_counts = [np.bincount(target[i], sample_weights[i], class_count + 1) for i in covered]
    weights = compute_rule_weights(np.reshape(class_counts, (-1, class_count + 1))[:, :-1], priors)
    scores = compute_evidence(locked_rules, examples).T + np.log(priors)
    padding = (0, 0), (0, int(labelled_count < len(target)))  # The unknown class's column.
    for index in select_by_mdl(
        covered, np.pad(weights, padding), np.pad(scores, padding), target, sample_weights
    ):
        selectors = (
            variables[variable].build_selector(code) for variable, code in conjunctions[index]
        )
        conclusions = (
            Conclusion(examples.classes[class_index], float(weights[index, class_index]))
            for class_index in np.argsort(-weights[index], kind="stable")
        )
        yield Rule("", tuple(selectors), tuple(conclusions))


def _is_vetoed(
    candidate: Candidate, vetoes: Sequence[Veto], variables: Sequence[Variable], codes: Array
) -> bool:
    tested = {c: variables[c[0]].attribute_index for c in candidate.conjunction}

    def match_selectors(attribute_indices: frozenset[int]) -> Array:
        return _match_conjunction(tuple(c for c in tested if tested[c] in attribute_indices), codes)

    return is_vetoed(vetoes, candidate.class_index, tested.values(), match_selectors)


def finalise_rules(
    rules: Iterable[Rule], examples: Examples, locked: LockedRules, max_conditions: int | None
) -> tuple[Rule, ...]:
    """Measure, sort and name the first `rules` that fit in `max_conditions` with `locked`."""
    budget = np.inf if max_conditions is None else locked.get_remaining_budget(max_conditions)
    accepted = []
    for rule in rules:
        budget -= len(rule.selectors)
        if budget < 0:
            break
        accepted.append(rule)
    accepted = sort_rules(add_rule_statistics(accepted, examples), examples.classes)
    return name_rules(accepted, {rule.name for rule in locked.rules})


def find_best_rules(
    codes: Array, target: Array, order: int, count: int, sample_weights: Array | None = None
) -> list[Candidate]:
    """Return each class's `count` rules of highest J with up to `order` conditions, best first.

    `codes` is (variables, samples). A rule must raise the probability of its class, and each of its
    conditions must exclude a sample that the earlier ones cover. The search is depth first, and
    is pruned by the bound on the J-measure of any specialisation.
    """
    variable_count, sample_count = codes.shape
    weights = np.ones(sample_count) if sample_weights is None else sample_weights
    total_weight = weights.sum()
    p = np.bincount(target, weights) / total_weight
    class_count, code_counts = len(p), codes.max(axis=1) + 1
    conditions = [(v, code) for v in range(variable_count) for code in range(code_counts[v])]
    # Each sample's cell, for each variable, in a flattened (conditions, classes) table of counts.
    offsets = np.cumsum(code_counts) - code_counts
    cells = ((codes + offsets[:, None]) * class_count + target).T.copy()
    heaps: list[list[Candidate]] = [[] for _ in range(class_count)]
    min_j = np.zeros(class_count)

    def search_specialisations(parent: Conjunction, covered: Array) -> None:
        first = parent[-1][0] + 1 if parent else 0
        cell_weights = (
            None if sample_weights is None else weights[covered].repeat(variable_count - first)
        )
        counts = np.bincount(
            cells[covered, first:].ravel(), cell_weights, len(conditions) * class_count
        ).reshape(-1, class_count)
        sizes = counts.sum(axis=1)
        is_narrower = sizes < weights[covered].sum() * (1 - 1e-9)
        condition, x = np.nonzero(counts * is_narrower[:, None])
        p_y, q = sizes[condition] / total_weight, counts[condition, x] / sizes[condition]
        j = compute_j_measure(p_y, q, p[x])
        for i in np.flatnonzero((q > p[x]) & (j > min_j[x])):
            heap = heaps[x[i]]
            candidate = Candidate(float(j[i]), (*parent, conditions[condition[i]]), int(x[i]))
            (heapq.heappush if len(heap) < count else heapq.heappushpop)(heap, candidate)
            min_j[x[i]] = heap[0].j if len(heap) == count else 0
        if len(parent) + 1 == order:
            return
        bound, visited = compute_j_bound(p_y, q, p[x]), set()
        for i in np.argsort(-j, kind="stable"):
            if bound[i] > min_j[x[i]] and condition[i] not in visited:
                visited.add(condition[i])
                variable, code = conditions[condition[i]]
                subset = covered[codes[variable, covered] == code]
                search_specialisations((*parent, (variable, code)), subset)

    search_specialisations((), np.arange(sample_count))
    return sorted((candidate for heap in heaps for candidate in heap), reverse=True)


def _match_conjunction(conjunction: Conjunction, codes: Array) -> Array:
    matches = [codes[variable] == code for variable, code in conjunction]
    return np.asarray(np.all(matches, axis=0))


def compute_rule_weights(class_counts: Array, priors: Array) -> Array:
    """Return W = log(q/p), from the `class_counts` where each rule fires: (rules, classes).

    A pseudocount, divided among the classes in proportion to `priors`, keeps q above 0.
    """
    totals = class_counts.sum(axis=-1, keepdims=True)
    q = (class_counts + _PSEUDOCOUNT * priors) / (totals + _PSEUDOCOUNT)
    return np.asarray(np.log(q / priors).round(_WEIGHT_DECIMALS) + 0.0)


def select_by_mdl(
    covered: Sequence[Array], weights: Array, scores: Array, target: Array, sample_weights: Array
) -> Iterator[int]:
    """Yield the index of the best next rule while -Σ log p̂(class | input) + (k/2) log N falls.

    Rule `r` fires on the samples `covered[r]`, and adds `weights[r]` to their `scores`, which are
    (samples, classes) and are updated in place. That lowers the first term by the sum over those
    samples of W(true class) - log Σ p̂(x) exp W(x).
    """
    if not covered:
        return
    starts = np.cumsum([0, *map(len, covered)])
    shape = len(target), len(covered)
    fires = csc_array((np.ones(starts[-1], bool), np.concatenate(covered), starts), shape).tocsr()
    odds = np.exp(weights, order="C")

    def compute_savings(samples: Array) -> Array:
        rows = fires[samples]
        posteriors = np.ascontiguousarray(softmax(scores[samples], axis=1))
        row_indices = np.repeat(np.arange(len(samples)), np.diff(rows.indptr))
        normalisers = np.empty(len(row_indices))
        _compute_row_dots(posteriors, row_indices, odds, rows.indices.astype(np.intp), normalisers)
        gains = weights[rows.indices, target[samples][row_indices]] - np.log(normalisers)
        gains *= sample_weights[samples][row_indices]
        return np.bincount(rows.indices, gains, len(covered))

    savings = compute_savings(np.arange(len(target)))
    while savings[best := int(savings.argmax())] > np.log(len(target)) / 2:
        yield best
        savings -= compute_savings(covered[best])
        scores[covered[best]] += weights[best]
        savings += compute_savings(covered[best])
        savings[best] = -np.inf


@kernel
def _compute_row_dots(a: Array, a_rows: Array, b: Array, b_rows: Array, out: Array) -> None:
    """Set `out[i]` to the dot product of `a[a_rows[i]]` and `b[b_rows[i]]`."""
    for pair in range(len(out)):
        total = 0.0
        for column in range(a.shape[1]):
            total += a[a_rows[pair], column] * b[b_rows[pair], column]
        out[pair] = total
