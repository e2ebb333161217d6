"""The hyperparameters of rule boosting."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BoostingOptions:
    """The hyperparameters. Losses and gains are in units of samples, whose mean weight is 1.

    max_selectors: the maximum number of selectors in a rule.
    length_penalty: a candidate's gain is divided by this power of the conditions that it adds.
    min_penalised_gain: the minimum of that quotient for a candidate to be added.
    min_lift: the minimum ratio of a class's odds where its rule fires to its odds overall.
    l2: the strength of the penalty on weights.
    ramp_smoothing: the loss that is accepted in return for a ramp that is e times as wide.
    crisp: whether thresholds get no ramps.
    include_crisp: whether a candidate on one attribute is also tried without ramps, which would
        blur a narrow range.
    max_bins: the number of quantile bins of an ordered attribute.
    attribute_fraction: the fraction of the attributes that is drawn at random for each search.
    attribute_costs: for each attribute, the fraction of its gain that it loses until its first use.
    sample_size: the approximate maximum number of samples that one step uses.
    start_count: the number of first selectors that are extended. Of three or more, one is random.
    revision_count: the number of existing rules for which each search tries a different selector.
    overgrowth: the fraction by which the rules grow beyond the budget before they are pruned.
    min_budget_fraction: the fraction of the budget before which validation cannot stop growth.
    loss_tolerance: the fraction of the validation loss that is given up in return for fewer rules.
    retrain_from_scratch: whether validation only chooses the size, and the rules are grown again.
    """

    max_selectors: int = 3
    length_penalty: float = 0.5
    min_penalised_gain: float = 1.0
    min_lift: float = 1.3
    l2: float = 2.0
    ramp_smoothing: float = 2.0
    crisp: bool = False
    include_crisp: bool = False
    max_bins: int = 64
    attribute_fraction: float = 1.0
    attribute_costs: tuple[float, ...] = ()
    sample_size: int = 6000
    start_count: int = 3
    revision_count: int = 3
    overgrowth: float = 0.5
    min_budget_fraction: float = 0
    loss_tolerance: float = 0.01
    retrain_from_scratch: bool = False
