"""Fitting around locked rules, so that the new rules do not cancel them.

If a locked rule has more weight than the data supports, a fit learns rules that cancel the excess.
The fit therefore sees only the supported weight, and the full weight is restored afterwards.

A locked rule whose class weights differ by `_POLICY_WEIGHT` or more is a policy: it must decide
every training sample on which it fires. Where the new rules would still outweigh a policy, a
backing rule with the same conditions is added. Every locked cover is a policy too.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from rulekb.engine.matching import compute_rule_degrees
from rulekb.learners.derived_columns import add_derived_columns, declare_as_inputs
from rulekb.learners.examples import bind_classes, find_name_index, get_sample_weights
from rulekb.learners.locked import describe_image_mismatch
from rulekb.learners.locked_covers import add_backing_covers
from rulekb.learners.rules import BACKING_SUFFIX, make_unique_name
from rulekb.learners.statistics import compute_firing_masks
from rulekb.model import Conclusion, Match, Rule, RuleBase
from rulekb.model.pixels import Array, ImageSet
from rulekb.model.training import Examples, TrainingResult
from rulekb.names import pluralize

TrainingData = Examples | ImageSet

_POLICY_WEIGHT = 3  # Odds of 20 to 1.
_MIN_SUPPORT = 0.75  # A weight with this much support is within the sampling noise, so it stays.
_MIN_MARGIN = 1  # New samples may reverse a smaller lead of a policy's class over the next class.
_TARGET_MARGIN = 5  # The lead that a backing rule establishes.
_PIXELS_PER_CLASS = 4000


class _RuleSupport(NamedTuple):
    """How well the data agrees with a locked or `always` rule.

    `counterexamples` holds the indices of the samples on which the rule fires although it favours
    another class. `support` is the fraction of the rule's weight that the data justifies.
    """

    rule: Rule
    firing_count: int
    counterexamples: Array
    support: float


def fit_around_locked_rules(
    fit: Callable[[RuleBase, TrainingData], TrainingResult],
    keep: RuleBase,
    data: TrainingData,
    original: RuleBase,
    edited_subjects: Collection[str],
    relabel: bool,
) -> TrainingResult:
    """Call `fit(keep, data)` so that its result does not cancel the locked rules of `keep`.

    `keep` is a subset of `original`, whose derived attributes `fit` receives as ordinary columns.
    A locked rule that was learned, and so is not in `edited_subjects`, is a policy only if the data
    no longer supports it. With `relabel`, the rows that a locked cover matches get its class.
    """
    keep = declare_as_inputs(keep)
    if isinstance(data, Examples):
        data = add_derived_columns(data, original)
    supports = list(_measure_rules(keep, data, original))
    unsupported = {entry.rule.name: entry for entry in supports if entry.support < _MIN_SUPPORT}
    weakened = keep.with_rules(*map(_scale_to_support, unsupported.values()))
    if relabel and isinstance(data, Examples) and keep.match is not Match.EVIDENCE:
        result = fit(weakened, _relabel_counterexamples(data, supports))
    else:
        result = fit(weakened, data)

    rulebase = result.rulebase.map_rules(
        lambda rule: (
            replace(rule, conclusions=unsupported[rule.name].rule.conclusions)
            if rule.name in unsupported
            else rule
        )
    )
    policies = [
        rule
        for rule, *_ in supports
        if _is_policy(rule) and (rule.name in unsupported or f"rule {rule.name}" in edited_subjects)
    ]
    fitted_names = {rule.name for rule in rulebase.rules}
    if rulebase.match is Match.EVIDENCE:
        rulebase = rulebase.with_rules(*_build_backing_rules(rulebase, policies, data))
    else:
        rulebase = add_backing_covers(rulebase, original)
    backing_rules = [rule for rule in rulebase.rules if rule.name not in fitted_names]

    contradicted = [entry for entry in supports if len(entry.counterexamples)]
    otherwise_errors = _count_otherwise_errors(rulebase, keep, data)
    unit = "rows" if isinstance(data, Examples) else "sampled pixels"
    messages = list(_describe_conflicts(contradicted, backing_rules, otherwise_errors, unit))
    overrules_data = any(rule.name in unsupported or rule.always for rule, *_ in contradicted)
    is_validated = result.validation_confusion is not None
    if is_validated and (overrules_data or backing_rules or otherwise_errors):
        result = replace(result, validation_confusion=None, accuracy_by_size=())
        messages.append(
            "There is no held-out accuracy, as it would leave out what those rules cost."
        )
    return replace(result, rulebase=rulebase, messages=(*result.messages, *messages))


def sample_level_data(
    rulebase: RuleBase, level_index: int, data: TrainingData, per_class: int, seed: int = 0
) -> tuple[Examples, Array | None]:
    """Return all rows of a table, or `per_class` pixels per class with the previous scores."""
    if isinstance(data, Examples):
        return data, None
    from rulekb.learners.sampling import sample_level

    return sample_level(rulebase, level_index, data, per_class, seed)


def count_policy_conditions(keep: RuleBase) -> int:
    """Return the maximum number of conditions that backing rules can add to `keep`."""
    has_covers = keep.match is not Match.EVIDENCE
    policies = (r for r in keep.enabled_rules if _is_policy(r) or (has_covers and r.locked))
    return sum(len(rule.leaf_selectors) for rule in policies)


def is_backing_rule(rule: Rule, rulebase: RuleBase) -> bool:
    """Return whether `rule` was added to back one of the locked rules of `rulebase`."""
    backing_names = (r.name + BACKING_SUFFIX for r in rulebase.rules if r.locked)
    is_replaceable = not (rule.locked or rule.disabled)
    return rule.name.endswith(BACKING_SUFFIX) and is_replaceable and rule.name in backing_names


def _is_policy(rule: Rule) -> bool:
    weights = [0, *(conclusion.weight or 0 for conclusion in rule.conclusions)]
    return rule.locked and not rule.disabled and max(weights) - min(weights) >= _POLICY_WEIGHT


def _get_class_weights(rule: Rule, classes: Sequence[str]) -> Array:
    """Return the weight of `rule` for each of `classes`. A conclusion without a weight counts 1."""
    weights = np.zeros(len(classes))
    for conclusion in rule.conclusions:
        if (index := find_name_index(conclusion.class_name, classes)) is not None:
            weights[index] = 1 if conclusion.weight is None else conclusion.weight
    return weights


def _has_columns(examples: Examples, rule: Rule) -> bool:
    names = {attribute.name for attribute in examples.attributes}
    return all(selector.attribute in names for selector in rule.leaf_selectors)


def _measure_rules(
    keep: RuleBase, data: TrainingData, original: RuleBase
) -> Iterator[_RuleSupport]:
    """Skip the rules that are incompatible with `data`, for which the learner raises an error."""
    if isinstance(data, ImageSet) and describe_image_mismatch(keep.image, data.spec):
        return
    for level_index, level in enumerate(keep.levels):
        rules = [
            rule
            for rule in level.rules
            if (rule.locked or rule.always) and rule.conclusions and not rule.disabled
        ]
        if not rules:
            continue
        examples, _ = sample_level_data(original, level_index, data, _PIXELS_PER_CLASS)
        examples = bind_classes(examples, original.class_names)
        rules = [rule for rule in rules if _has_columns(examples, rule)]
        for rule, fires in zip(rules, compute_firing_masks(rules, examples), strict=True):
            weights = _get_class_weights(rule, examples.classes)
            counterexamples = np.flatnonzero(fires & (weights[examples.target] < weights.max()))
            is_weighted = all(conclusion.weight for conclusion in rule.conclusions)
            support = _compute_support(weights, fires, examples) if is_weighted else 1
            yield _RuleSupport(rule, int(fires.sum()), counterexamples, support)


def _compute_support(class_weights: Array, fires: Array, examples: Examples) -> float:
    """Regress each class's log odds of firing on its weight, and clip the slope to 0..1."""
    target, sample_weights = examples.target, get_sample_weights(examples)
    totals = np.bincount(target, sample_weights, len(class_weights))
    firing_totals = np.bincount(target, sample_weights * fires, len(class_weights))
    present = totals > 0
    if not fires.any() or fires.all() or not np.ptp(class_weights[present]):
        return 1
    counts = np.bincount(target, minlength=len(class_weights))[present]
    centred = class_weights[present] - class_weights[present].mean()
    log_odds = logit((counts * firing_totals[present] / totals[present] + 0.5) / (counts + 1))
    return float(np.clip(centred @ log_odds / (centred @ centred), 0, 1))


def _scale_to_support(entry: _RuleSupport) -> Rule:
    conclusions = (
        replace(conclusion, weight=round((conclusion.weight or 0) * entry.support, 2))
        for conclusion in entry.rule.conclusions
    )
    return replace(entry.rule, conclusions=tuple(conclusions))


def _relabel_counterexamples(examples: Examples, supports: Sequence[_RuleSupport]) -> Examples:
    """Give each locked cover's rows its class, so that no new cover of another class has them."""
    target = examples.target.copy()
    for entry in supports:
        if (index := find_name_index(entry.rule.class_name, examples.classes)) is not None:
            target[entry.counterexamples] = index
    return replace(examples, target=target)


def _build_backing_rules(
    rulebase: RuleBase, policies: Sequence[Rule], data: TrainingData
) -> list[Rule]:
    """Return a rule for the last level for each of `policies` that the other rules could outweigh.

    All backing rules get the same weight, so that the policies keep their order of precedence.
    """
    if not policies:
        return []
    level, classes = rulebase.levels[-1], rulebase.class_names
    examples, previous_scores = sample_level_data(
        rulebase, len(rulebase.levels) - 1, data, _PIXELS_PER_CLASS
    )
    priors = [[dict(level.priors).get(name, 0)] for name in classes]
    locked_rules = [rule for rule in rulebase.rules if rule.locked]

    def sum_evidence(rules: Sequence[Rule], values: Array) -> Array:
        evidence = np.zeros((len(classes), values.shape[1]))
        for rule in rules:
            if not rule.disabled:
                degrees = compute_rule_degrees([rule], examples.attributes, values)
                evidence += np.outer(_get_class_weights(rule, classes), degrees)
        return evidence

    favoured_by_policy, backing_weight = {}, 0.0
    for policy, fires in zip(policies, compute_firing_masks(policies, examples), strict=True):
        values, weights = examples.values[:, fires], _get_class_weights(policy, classes)
        favoured = weights == weights.max()
        scores = sum_evidence(level.rules, values) + priors
        if previous_scores is not None:
            scores += level.carry * previous_scores[:, fires]
        margins = scores[favoured].max(axis=0) - scores[~favoured].max(axis=0, initial=-np.inf)
        # Another locked rule may outweigh the policy. That is the user's decision.
        prevails = favoured[sum_evidence(locked_rules, values).argmax(axis=0)]
        if margins[prevails].min(initial=np.inf) < _MIN_MARGIN:
            degrees = compute_rule_degrees([policy], examples.attributes, values)[0, prevails]
            required = np.ceil(((_TARGET_MARGIN - margins[prevails]) / degrees).max())
            backing_weight = max(backing_weight, float(required))
            favoured_by_policy[policy] = np.flatnonzero(favoured)

    used_names = {rule.name for rule in rulebase.rules}
    return [
        Rule(
            make_unique_name(policy.name + BACKING_SUFFIX, used_names, BACKING_SUFFIX),
            policy.selectors,
            tuple(Conclusion(classes[index], backing_weight) for index in class_indices),
        )
        for policy, class_indices in favoured_by_policy.items()
    ]


def _count_otherwise_errors(rulebase: RuleBase, keep: RuleBase, data: TrainingData) -> int:
    """Count the rows on which no rule fires and whose class is not that of `keep.otherwise`."""
    if keep.otherwise is None or not isinstance(data, Examples):
        return 0
    always_rules = [rule for rule in keep.rules if rule.always and _has_columns(data, rule)]
    rules = [rule for rule in (*rulebase.rules, *always_rules) if not rule.disabled]
    unmatched = ~compute_firing_masks(rules, data).any(axis=0)
    return int(np.sum(data.target[unmatched] != find_name_index(keep.otherwise, data.classes)))


def _describe_conflicts(
    contradicted: Sequence[_RuleSupport],
    backing_rules: Sequence[Rule],
    otherwise_errors: int,
    unit: str,
) -> Iterator[str]:
    for rule, firing_count, counterexamples, _ in contradicted:
        yield (
            f"The data disagrees with the {'rule' if rule.always else 'locked rule'} {rule.name!r} "
            f"on {len(counterexamples):,} of the {firing_count:,} {unit} where it fires. "
            "The rule stands."
        )
    for rule in backing_rules:
        yield f"Added {rule.name!r}, as the other rules would outweigh a locked one."
    if otherwise_errors:
        rows = pluralize(otherwise_errors, "row")
        yield f"The data disagrees with 'otherwise' on {rows} where no rule fires."
