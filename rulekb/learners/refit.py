"""Refitting: new weights and statistics for rules whose conditions stay unchanged."""

from dataclasses import replace

import numpy as np

from rulekb.errors import RulekbError
from rulekb.learners.authorship import AuthorshipRecord, find_edited_subjects
from rulekb.learners.examples import (
    bind_attributes,
    bind_classes,
    create_rng,
    get_sample_weights,
    subsample_examples,
)
from rulekb.learners.policies import (
    TrainingData,
    fit_around_locked_rules,
    is_backing_rule,
    sample_level_data,
)
from rulekb.learners.rules import round_priors, round_weight
from rulekb.learners.statistics import (
    add_cover_statistics,
    add_rule_statistics,
    compute_firing_degrees,
)
from rulekb.learners.threads import limit_blas_threads
from rulekb.learners.weights import build_fit_data, fit_weights
from rulekb.model import Conclusion, Level, Match, Op, Rule, RuleBase
from rulekb.model.pixels import Array
from rulekb.model.rulebase import filter_tested_attributes
from rulekb.model.training import Examples, ProgressCallback, TrainingResult, ignore_progress

_L2 = 1.0
_MAX_FLOATS = 1 << 27  # The memory for a table's fit, in values of four bytes.
_FLOATS_PER_CLASS = 6  # For each sample, the fit holds this many scores and errors per class.
_IMAGE_SAMPLE_SIZE = 60_000


def refit_rulebase(
    rulebase: RuleBase,
    data: TrainingData,
    record: AuthorshipRecord,
    *,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> TrainingResult:
    """Refit the rules of `rulebase` that add to scores, without cancelling the locked ones.

    Backing rules are derived anew, and all other statements stay unchanged. `record` is the
    authorship record of `rulebase`.
    """
    original = rulebase.map_rules(lambda rule: None if is_backing_rule(rule, rulebase) else rule)

    def refit_scoring_rules(keep: RuleBase, data: TrainingData) -> TrainingResult:
        scoring = keep.map_rules(lambda rule: rule if rule.affects_scores else None)
        return TrainingResult(refit_weights(scoring, data, seed=seed, progress=progress))

    edited_subjects = find_edited_subjects(rulebase, record)
    result = fit_around_locked_rules(
        refit_scoring_rules, original, data, rulebase, edited_subjects, relabel=False
    )
    levels = []
    for old, new in zip(original.levels, result.rulebase.levels, strict=True):
        rules = {rule.name: rule for rule in (*old.rules, *new.rules)}
        levels.append(replace(new, attributes=old.attributes, rules=tuple(rules.values())))
    return replace(result, rulebase=replace(original, levels=tuple(levels)))


@limit_blas_threads()
def refit_weights(
    rulebase: RuleBase,
    data: TrainingData,
    *,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> RuleBase:
    """Refit each level of `rulebase` in turn, on the output of the refitted levels before it.

    A table's columns and classes are matched to the declarations by name.
    """
    levels, class_count = list(rulebase.levels), len(rulebase.classes)
    if isinstance(data, Examples):
        data = bind_attributes(data, filter_tested_attributes(rulebase.attributes, rulebase.rules))
        max_rows = _MAX_FLOATS // (len(rulebase.rules) + _FLOATS_PER_CLASS * class_count)
        data = subsample_examples(data, max_rows, create_rng(seed))
    for index in range(len(levels)):
        progress("Fitting weights", index / len(levels))
        sample = sample_level_data(rulebase, index, data, _IMAGE_SAMPLE_SIZE // class_count, seed)
        levels[index] = _refit_level(rulebase, index, *sample)
        rulebase = replace(rulebase, levels=tuple(levels))
    return rulebase


def _refit_level(
    rulebase: RuleBase, level_index: int, examples: Examples, previous_scores: Array | None
) -> Level:
    """Return the level with new statistics and, under evidence matching, new priors and weights.

    Locked and disabled rules keep their weights, and so does a rule that fires on no example.
    `previous_scores` is (classes, samples).
    """
    level, classes = rulebase.levels[level_index], rulebase.class_names
    examples = bind_classes(examples, classes)
    pixel_classes = _find_pixel_classes(rulebase, examples)
    examples = replace(examples, target=pixel_classes[examples.target])
    _require_same_classes(examples, pixel_classes[: len(classes)])
    if rulebase.match is not Match.EVIDENCE:
        return replace(level, rules=tuple(add_cover_statistics(level.rules, examples)))

    rules = add_rule_statistics(level.rules, examples)
    free_rules = [rule for rule in rules if _is_adjustable(rule) and rule.get_statistic("coverage")]
    fixed_rules = [rule for rule in rules if rule not in free_rules]
    data = build_fit_data(examples, fixed_rules, previous_scores if level.carry else None)
    # A positive weight on a monotone column must stay positive, or it would break the constraint.
    monotone_names = {a.name for a in rulebase.attributes if a.raises or a.lowers}
    parameters = [
        (
            rule_index,
            classes.index(conclusion.class_name),
            (conclusion.weight or 0) >= 0
            and any(selector.attribute in monotone_names for selector in rule.leaf_selectors),
        )
        for rule_index, rule in enumerate(free_rules)
        for conclusion in rule.conclusions
    ]
    rule_indices, class_indices, stays_positive = np.array(parameters, np.intp).reshape(-1, 3).T
    degrees = compute_firing_degrees(free_rules, examples)
    min_weights = np.where(stays_positive, 0, -np.inf)
    weights, priors, carry = fit_weights(
        degrees, rule_indices, class_indices, min_weights, data, _L2
    )

    new_weights = map(round_weight, weights)
    conclusions = {
        rule.name: tuple(Conclusion(c.class_name, next(new_weights)) for c in rule.conclusions)
        for rule in free_rules
    }
    rules = [replace(r, conclusions=conclusions.get(r.name, r.conclusions)) for r in rules]
    return replace(
        level, rules=tuple(rules), priors=round_priors(priors, classes), carry=round_weight(carry)
    )


def _is_adjustable(rule: Rule) -> bool:
    """Return whether a refit may set the weights of `rule`. A locked rule without any gets some."""
    has_weights = any(conclusion.weight is not None for conclusion in rule.conclusions)
    return not rule.disabled and not (rule.locked and has_weights)


def _find_pixel_classes(rulebase: RuleBase, examples: Examples) -> Array:
    """Return, for each class, the index of the class that the pixel rules should give its pixels.

    That is normally the class itself. The exception is a class without pixel rules that a region
    rule derives from a source class, if the source's rules fire on at least half of its pixels.
    """
    pixel_classes, classes = np.arange(len(examples.classes)), rulebase.class_names
    if not rulebase.regions or len(rulebase.levels) > 1:
        return pixel_classes
    priors = dict.fromkeys(classes, 0.0) | dict(rulebase.levels[0].priors)
    region_only = {*classes} - {c.class_name for rule in rulebase.rules for c in rule.conclusions}
    region_only -= {max(classes, key=priors.__getitem__)}  # The background needs no rule.
    for rule in rulebase.regions.rules:
        sources = [
            str(selector.values[0])
            for selector in rule.leaf_selectors
            if selector.attribute == "class" and selector.op is Op.EQ
        ]
        concludes_region_only = any(c.class_name in region_only for c in rule.conclusions)
        if sources and concludes_region_only and not rule.disabled:
            class_index = classes.index(rule.class_name)
            source_rules = [r for r in rulebase.enabled_rules if sources[0] in r.supported_classes]
            degrees = compute_firing_degrees(source_rules, examples)
            degrees = degrees[:, examples.target == class_index]
            if 2 * degrees.max(axis=0, initial=0).sum() >= degrees.shape[1]:
                pixel_classes[class_index] = classes.index(sources[0])
    return pixel_classes


def _require_same_classes(examples: Examples, pixel_classes: Array) -> None:
    """Raise unless the data has all of `pixel_classes`, and no class beyond the declared ones."""
    declared_count = len(pixel_classes)
    totals = np.bincount(examples.target, get_sample_weights(examples), len(examples.classes))
    if totals[declared_count:].any():
        name = examples.classes[declared_count + np.flatnonzero(totals[declared_count:])[0]]
        declared = ", ".join(examples.classes[:declared_count])
        raise RulekbError(f"the data has the class {name!r}, but the rules have only {declared}")
    if not totals[pixel_classes].all():
        name = examples.classes[pixel_classes[totals[pixel_classes].argmin()]]
        raise RulekbError(f"the data has no example of the class {name!r}; refit needs every class")
