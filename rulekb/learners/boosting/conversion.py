"""The conversion of a booster's terms to rules with round numbers, and of rules back to terms."""

from collections.abc import Iterator, Sequence

import numpy as np

from rulekb.engine.matching import match_rules
from rulekb.learners.binning import round_significant
from rulekb.learners.boosting.bins import BinnedData
from rulekb.learners.boosting.booster import BoosterState, RuleBooster, TermsFit
from rulekb.learners.boosting.terms import Terms
from rulekb.learners.rules import round_weight
from rulekb.model import Conclusion, Op, Rule, Selector
from rulekb.model.pixels import Array
from rulekb.model.training import Examples

_MIN_WEIGHT = 0.05
_MAX_SINGLE_SELECTOR_COVERAGE = 0.65
_MIN_UNITS_PER_RAMP = 3  # A ramp extends at least this many rounding units from its threshold.
_MIN_RAMP_GAIN = 0.5  # The loss that a ramp must save in comparison with a crisp threshold.
# The reward for a wide ramp is at most this fraction of the loss, so separable classes get steps.
_MAX_SMOOTHING_FRACTION = 0.02
_FINAL_SAMPLE_FACTOR = 5


def finalise_terms(booster: RuleBooster) -> None:
    """Fit `booster` to convergence, round the ramps that help, drop the others, and refit."""
    booster.refit_parameters(2, _FINAL_SAMPLE_FACTOR)
    booster.remove_redundant_rules()
    booster.refit_parameters(1, _FINAL_SAMPLE_FACTOR)
    for score_index in range(len(booster.terms)):
        _simplify_ramps(booster, score_index)
    booster.remove_redundant_rules()
    booster.refit_parameters(3, _FINAL_SAMPLE_FACTOR)


def _simplify_ramps(booster: RuleBooster, score_index: int) -> None:
    """Round and freeze the ramps of one score, and make those crisp that save too little loss."""
    bins, rows, loss = booster.bins, booster.rows, booster.build_loss(score_index)
    terms = booster.terms[score_index].take_rows(np.arange(len(booster.terms[score_index])))
    terms.frozen[:] = True
    if len(booster.terms) == 1:
        _negate_broad_rules(booster, terms)
    for term, slot in np.argwhere(terms.is_ramp):
        attribute = terms.attribute_indices[term, slot]
        terms.ends[term, slot] = _round_ramp(bins, attribute, terms.ends[term, slot])
    score = terms.compute_score(bins, rows)
    current_loss = loss.compute_loss(terms, score)
    for term, slot in np.argwhere(terms.is_ramp):
        attribute = terms.attribute_indices[term, slot]
        (zero_end, one_end), size = terms.ends[term, slot], bins.bin_counts[attribute]
        distances = np.abs(bins.knots[attribute, 1:size] - (zero_end + one_end) / 2)
        ramped, crisp = terms.take_rows([term]), terms.take_rows([term])
        crisp.ends[0, slot] = 0
        crisp.allowed[0, slot, :size] = (np.arange(size) > distances.argmin()) == (
            one_end > zero_end
        )
        crisp_score = score + crisp.compute_score(bins, rows) - ramped.compute_score(bins, rows)
        crisp_loss = loss.compute_loss(terms, crisp_score)
        # As in the fit, a ramp over several bins is rewarded, because it will generalise better.
        knot_count = int((distances < abs(one_end - zero_end) / 2).sum())
        smoothing = min(booster.options.ramp_smoothing, _MAX_SMOOTHING_FRACTION * current_loss)
        if crisp_loss + smoothing * np.log(max(knot_count, 1)) < current_loss + _MIN_RAMP_GAIN:
            terms.ends[term], terms.allowed[term] = crisp.ends, crisp.allowed
            score, current_loss = crisp_score, crisp_loss
    booster.accept_fit(score_index, TermsFit(terms, score, 0))


def _negate_broad_rules(booster: RuleBooster, terms: Terms) -> None:
    """Replace each broad one-selector rule by its complement for the other of two classes.

    The scores stay the same, and the narrower rule is the more informative to read.
    """
    bins, weights = booster.bins, booster.data.weights
    coverages = terms.compute_degrees(bins, booster.rows) @ weights / weights.sum()
    for term in np.flatnonzero((terms.lengths == 1) & (coverages > _MAX_SINGLE_SELECTOR_COVERAGE)):
        slot = terms.attribute_indices[term].argmax()
        attribute, allowed = terms.attribute_indices[term, slot], terms.allowed[term, slot]
        terms.ends[term, slot], allowed[:] = terms.ends[term, slot, ::-1].copy(), ~allowed
        missing_bin = bins.bin_counts[attribute]
        allowed[missing_bin] &= (bins.columns[attribute] == missing_bin).any()
        terms.weights[0] += terms.signs[term] * terms.weights[term]
        terms.signs[term] *= -1


def _round_ramp(bins: BinnedData, attribute: int, ends: Array) -> Array:
    """Move `ends` so that the ramp's threshold and half-width are multiples of one round unit."""
    origin = bins.origins[attribute]
    threshold, half_width = ends.mean() + origin, (ends[1] - ends[0]) / 2
    max_unit = abs(half_width) / _MIN_UNITS_PER_RAMP
    unit = 10 ** np.floor(np.log10(max_unit))
    unit = max(5 * unit if 5 * unit <= max_unit else unit, bins.binnings[attribute].is_integer / 2)
    half_width = np.sign(half_width) * max(round(abs(half_width) / unit), 1) * unit
    return np.asarray(round(threshold / unit) * unit - origin + np.array([-half_width, half_width]))


def convert_to_rules(
    booster: RuleBooster, classes: Sequence[str], calibration: float
) -> Iterator[Rule]:
    """Yield an unnamed rule for each term of `booster`, with its weight times `calibration`."""
    for score_index, terms in enumerate(booster.terms):
        for term in range(1, len(terms)):
            if (weight := calibration * terms.weights[term]) >= _MIN_WEIGHT:
                class_name = classes[booster.get_class_index(score_index, terms.signs[term])]
                selectors = tuple(_convert_to_selectors(booster.bins, terms, term))
                yield Rule("", selectors, (Conclusion(class_name, round_weight(weight)),))


def _convert_to_selectors(bins: BinnedData, terms: Terms, term: int) -> Iterator[Selector]:
    """Yield the selectors of one term. Two crisp ones on the same attribute become one range."""
    is_ramp, attributes = terms.is_ramp[term], terms.attribute_indices[term]
    for attribute in dict.fromkeys(attributes[attributes >= 0].tolist()):
        binning, is_crisp = bins.binnings[attribute], (attributes == attribute) & ~is_ramp
        if is_crisp.any():
            yield binning.build_selector(terms.allowed[term, is_crisp].all(axis=0))
        for slot in np.flatnonzero((attributes == attribute) & is_ramp):
            zero_end, one_end = terms.ends[term, slot]
            half_width = round_significant(abs(one_end - zero_end) / 2, 3)
            decimals = 2 - int(np.floor(np.log10(half_width)))
            threshold = round((zero_end + one_end) / 2 + bins.origins[attribute], decimals)
            yield Selector(
                binning.attribute.name,
                Op.GT if one_end > zero_end else Op.LT,
                (float(threshold) + 0.0,),
                bool(terms.allowed[term, slot, binning.size]),
                half_width,
            )


def convert_to_state(
    booster: RuleBooster, rules: Sequence[Rule], examples: Examples
) -> BoosterState:
    """Return the state of `booster` plus a term for each of `rules` that it can represent."""
    bins, slot_count = booster.bins, booster.options.max_selectors
    terms_by_score = [[terms] for terms in booster.terms]
    attribute_indices = {attribute.name: i for i, attribute in enumerate(examples.attributes)}
    for rule in rules:
        selectors = [
            selector
            for selector in rule.selectors
            if isinstance(selector, Selector) and selector.attribute in attribute_indices
        ]
        weight = (rule.conclusions[0].weight or 0) if len(rule.conclusions) == 1 else 0
        fits_slots = 0 < len(selectors) == len(rule.selectors) <= slot_count
        if (
            rule.disabled
            or not fits_slots
            or weight <= 0
            or rule.class_name not in examples.classes
        ):
            continue
        class_index = examples.classes.index(rule.class_name)
        score_index, sign = (class_index, 1.0) if class_index < len(terms_by_score) else (0, -1.0)
        term = Terms.create_empty(np.array([sign]), slot_count, bins.width)
        term.weights[0] = weight
        for slot, selector in enumerate(selectors):
            term.attribute_indices[0, slot] = attribute = attribute_indices[selector.attribute]
            term.ends[0, slot], term.allowed[0, slot] = _convert_to_slot(
                bins, attribute, selector, examples
            )
        terms_by_score[score_index].append(term)
    return BoosterState(tuple(Terms.concatenate_all(*t) for t in terms_by_score), booster.carry)


def _convert_to_slot(
    bins: BinnedData, attribute: int, selector: Selector, examples: Examples
) -> tuple[Array, Array]:
    """Return the ends of `selector`, and the mask of the bins on most of whose samples it holds."""
    if selector.ramp and bins.supports_ramps[attribute]:
        rises = selector.op in (Op.GT, Op.GE)
        threshold = float(selector.values[0]) - bins.origins[attribute]  # type: ignore[arg-type]
        allowed = (np.arange(bins.width) > 0) == rises
        allowed[bins.bin_counts[attribute]] = selector.missing
        return threshold + np.array([-1, 1] if rises else [1, -1]) * selector.ramp, allowed
    column = slice(attribute, attribute + 1)
    rule = Rule("", (selector,), ())
    holds = match_rules([rule], examples.attributes[column], examples.values[column])[0]
    return np.zeros(2), np.bincount(bins.columns[attribute], holds - 0.5, bins.width) > 0
