"""The entry point of rule boosting, which learns one level of rules from examples."""

from collections.abc import Sequence

import numpy as np

from rulekb.learners.boosting.bins import BinnedData
from rulekb.learners.boosting.booster import RuleBooster
from rulekb.learners.boosting.conversion import convert_to_rules, convert_to_state, finalise_terms
from rulekb.learners.boosting.options import BoostingOptions
from rulekb.learners.examples import create_rng
from rulekb.learners.monotone import compute_permitted_sides
from rulekb.learners.rules import name_rules, round_priors, round_weight, sort_rules
from rulekb.learners.statistics import add_rule_statistics
from rulekb.learners.weights import build_fit_data
from rulekb.model import Level, Rule
from rulekb.model.pixels import Array
from rulekb.model.training import Examples

_DEFAULT_OPTIONS = BoostingOptions()
_GROWTH_STAGE_COUNT = 10  # Each stage has its own limit on the steps that add no condition.


def boost_rules(
    examples: Examples,
    max_conditions: int,
    *,
    previous_scores: Array | None = None,
    locked_rules: Sequence[Rule] = (),
    vetoes: Sequence[Rule] = (),
    initial_rules: Sequence[Rule] = (),
    seed: int = 0,
    options: BoostingOptions = _DEFAULT_OPTIONS,
) -> Level:
    """Learn a level's rules, priors and carry, with up to `max_conditions` conditions.

    That limit includes `locked_rules`, which stay unchanged. Training starts from `initial_rules`.
    `previous_scores` holds the previous level's scores, (classes, samples). No disabled rule of
    `locked_rules`, or of `vetoes` from other levels, is learned again.
    """
    rng = create_rng(seed)
    bins = BinnedData(examples, options.max_bins, rng)
    data = build_fit_data(examples, locked_rules, previous_scores, vetoes)
    budget = max(0, max_conditions - sum(len(rule.leaf_selectors) for rule in locked_rules))
    max_count = int(budget * (1 + options.overgrowth))
    booster = RuleBooster(bins, compute_permitted_sides(examples), options, rng, data)
    if initial_rules:
        booster.restore_state(convert_to_state(booster, initial_rules, examples))
        booster.refit_parameters(2)
        booster.prune_rules(budget)
    for stage in range(1, _GROWTH_STAGE_COUNT + 1):
        booster.grow_rules(max_count * stage // _GROWTH_STAGE_COUNT, max_count)
    booster.refit_parameters()
    booster.remove_redundant_rules()
    booster.prune_rules(budget)
    return finalise_level(booster, examples, locked_rules)


def finalise_level(
    booster: RuleBooster, examples: Examples, locked_rules: Sequence[Rule], calibration: float = 1
) -> Level:
    """Convert `booster` to a level without attributes, whose rules follow `locked_rules`.

    All learned weights are multiplied by `calibration`. Statistics are computed on `examples`.
    """
    finalise_terms(booster)
    classes = examples.classes
    new_rules = add_rule_statistics(list(convert_to_rules(booster, classes, calibration)), examples)
    priors = np.zeros(len(classes))
    priors[: len(booster.terms)] = [calibration * terms.weights[0] for terms in booster.terms]
    return Level(
        rules=(
            *add_rule_statistics(locked_rules, examples),
            *name_rules(sort_rules(new_rules, classes), {rule.name for rule in locked_rules}),
        ),
        priors=round_priors(priors, classes),
        carry=round_weight(calibration * booster.carry),
    )
