"""The search for candidate rules: new ones, and current ones with one selector added or changed.

To second order, a rule's J-measure against the current probabilities is G² / H, where G and H are
the summed gradients and curvatures of the samples that it covers. That is the rule's *gain*. Its
*penalised gain* is the gain divided by a power of the number of conditions that it adds.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulekb.learners.boosting.bins import BinnedData
from rulekb.learners.boosting.newton import CandidateRules, QuadraticModel
from rulekb.learners.boosting.options import BoostingOptions
from rulekb.learners.boosting.selectors import find_best_selectors
from rulekb.learners.boosting.terms import Terms
from rulekb.learners.vetoes import Veto
from rulekb.model.pixels import Array

# The fractions of an attribute's bins that a new ramp spans on each side of its threshold.
_NARROW_RAMP, _WIDE_RAMP = 0.03, 0.2
_SHORTLIST_SIZE = 6  # The number of new rules that are evaluated jointly with the current ones.
_RETRY_ATTRIBUTE_FRACTION = 0.4
_SET_COST_PER_NAT = 1.5  # The gain that a set of values must bring per nat needed to specify it.


class RuleSearch:
    """The search for one booster. `gain_multipliers` scales the gain of each attribute."""

    def __init__(
        self,
        bins: BinnedData,
        options: BoostingOptions,
        rng: np.random.Generator,
        vetoes: Sequence[Veto],
    ) -> None:
        self.bins, self.options, self.rng, self._vetoes = bins, options, rng, vetoes
        costs = options.attribute_costs or np.zeros(len(bins.bin_counts))
        self.gain_multipliers = 1 - np.array(costs, np.float64)

    def mark_attributes_used(self, terms: Terms) -> None:
        """Waive the cost of first use for the attributes that `terms` tests."""
        self.gain_multipliers[terms.attribute_indices[terms.attribute_indices >= 0]] = 1

    def find_candidates(
        self, model: QuadraticModel, permitted: dict[int, Array], budget: int, is_retry: bool
    ) -> tuple[CandidateRules, Array]:
        """Return candidates that add at most `budget` conditions, and their penalised gains.

        `permitted` maps each sign that a rule may have to an array (attributes, 2), which says
        whether its selectors may hold on low values, and on high ones. With `is_retry`, most
        attributes are left out, because the best ones may only yield rules that are rejected.
        A retry also ignores the gradient that the vetoed rules would explain.
        """
        fraction = self.options.attribute_fraction * (_RETRY_ATTRIBUTE_FRACTION if is_retry else 1)
        attribute_count = len(self.gain_multipliers)
        count = max(self.options.max_selectors + 2, round(fraction * attribute_count))
        attributes = np.sort(self.rng.permutation(attribute_count)[:count]).astype(np.uint32)
        scanner = _SelectorScanner(self, model, attributes, permitted)
        if is_retry and self._vetoes:
            scanner.project_out(np.array([veto.fires[model.rows] for veto in self._vetoes]))
        new_terms = self._build_new_terms(scanner, np.array([*permitted], float), budget)
        revised_terms, replaced = self._revise_terms(scanner)
        terms = Terms.concatenate_all(new_terms, revised_terms)
        replaced = np.concatenate([np.zeros(len(new_terms), np.int64), replaced])
        if not self.options.crisp:
            terms, replaced = self._build_ramp_variants(terms, replaced)

        candidates = model.evaluate_candidates(terms, replaced)
        added_lengths = np.maximum(terms.lengths - model.terms.lengths[replaced], 1)
        indices = terms.attribute_indices
        multipliers = np.where(indices < 0, 1, self.gain_multipliers[indices]).prod(axis=1)
        return (
            candidates,
            candidates.gains * multipliers / added_lengths**self.options.length_penalty,
        )

    def _build_new_terms(self, scanner: "_SelectorScanner", signs: Array, budget: int) -> Terms:
        """Extend several first selectors greedily, and return the best of all lengths."""
        options, start_count = self.options, self.options.start_count
        roots = Terms.create_empty(signs, options.max_selectors, self.bins.width)
        gains, allowed = scanner.find_selectors(roots)
        ranking = np.argsort(-gains * scanner.gain_multipliers, axis=1, kind="stable")
        if 2 < start_count < ranking.shape[1]:
            # One start is random, because neither half of an exclusive or has any gain alone.
            random_rank = self.rng.integers(start_count - 1, ranking.shape[1])
            ranking[:, start_count - 1] = ranking[:, random_rank]
        ranking = ranking[:, :start_count]
        parents = np.arange(len(roots)).repeat(ranking.shape[1])
        terms, total_gains, _ = scanner.append_selectors(
            roots, parents, ranking.ravel(), gains, allowed
        )
        all_terms, all_gains = [terms], [total_gains]
        for _ in range(1, min(budget, options.max_selectors)):
            if len(all_terms[-1]):
                extension = scanner.append_best_selectors(all_terms[-1])
                all_terms.append(extension.terms)
                all_gains.append(extension.gains + all_gains[-1][extension.parents])
        terms = Terms.concatenate_all(*all_terms)
        penalised_gains = np.concatenate(all_gains) / terms.lengths**options.length_penalty
        return terms.take_rows(np.argsort(-penalised_gains, kind="stable")[:_SHORTLIST_SIZE])

    def _revise_terms(self, scanner: "_SelectorScanner") -> tuple[Terms, Array]:
        """Choose one slot anew in some of the current rules. Also return those rules' indices."""
        model = scanner.model
        indices = 1 + self.rng.permutation(len(model.terms) - 1)[: self.options.revision_count]
        terms = model.terms.take_rows(indices)
        if not len(indices):
            return terms, indices
        slots = self.rng.integers(self.options.max_selectors, size=len(indices))
        explained = terms.compute_degrees(self.bins, model.rows)
        explained -= (explained @ model.curvatures / model.curvatures.sum())[:, None]
        explained *= terms.weights[:, None].astype(np.float32) * model.curvatures
        extension = scanner.append_best_selectors(
            model.terms.clear_slots(indices, slots), explained
        )
        return extension.terms, indices[extension.parents]

    def _build_ramp_variants(self, terms: Terms, replaced: Array) -> tuple[Terms, Array]:
        """Return each of `terms` with narrow ramps, with wide ones, and optionally still crisp."""
        narrow, wide = (
            terms.add_ramps(self.bins, _NARROW_RAMP),
            terms.add_ramps(self.bins, _WIDE_RAMP),
        )
        wide_indices = (wide.ends != narrow.ends).any(axis=(1, 2)).nonzero()[0]
        attributes = terms.attribute_indices[wide_indices]
        is_same = (attributes < 0) | (attributes == attributes.max(axis=1, keepdims=True))
        crisp_indices = wide_indices[is_same.all(axis=1) & self.options.include_crisp]
        return (
            Terms.concatenate_all(
                narrow, wide.take_rows(wide_indices), terms.take_rows(crisp_indices)
            ),
            np.concatenate([replaced, replaced[wide_indices], replaced[crisp_indices]]),
        )


class _Extension(NamedTuple):
    """Terms with one more selector, the gains that it adds, and the indices of their parents."""

    terms: Terms
    gains: Array
    parents: Array


class _SelectorScanner:
    """Finds selectors on the subset `attributes`, for the residual gradient of `model`."""

    def __init__(
        self,
        search: RuleSearch,
        model: QuadraticModel,
        attributes: Array,
        permitted: dict[int, Array],
    ) -> None:
        self.model, self.gain_multipliers = model, search.gain_multipliers[attributes]
        self._attributes, self._l2 = attributes, search.options.l2
        self._permitted = np.array([permitted[1], permitted.get(-1, permitted[1])])[:, attributes]
        self._gradients = model.compute_residual_gradient()

    def project_out(self, masks: Array) -> None:
        """Remove from the gradients what rules that fire on `masks`, (rules, rows), would fit."""
        basis = np.vstack([masks, np.ones(masks.shape[1])])
        weighted = basis * self.model.curvatures
        weights = np.linalg.lstsq(weighted @ basis.T, basis @ self._gradients, rcond=None)[0]
        self._gradients = (self._gradients - weights @ weighted).astype(self._gradients.dtype)

    def find_selectors(self, parents: Terms, explained: Array | float = 0) -> tuple[Array, Array]:
        """Call `find_best_selectors` for `parents`.

        `explained` is added to the gradients. It restores what a rule that is being revised has
        already removed from them.
        """
        model = self.model
        degrees = parents.compute_degrees(model.bins, model.rows)
        signs = parents.signs[:, None].astype(np.float32)
        permitted = self._permitted[(parents.signs < 0).astype(np.intp)]
        # An attribute may occur twice in a rule only as the two ends of a range.
        parent, slot, attribute = (
            parents.attribute_indices[:, :, None] == self._attributes
        ).nonzero()
        directions = parents.compute_directions(model.bins)[parent, slot]
        permitted[parent[directions <= 0], attribute[directions <= 0], 0] = False
        permitted[parent[directions >= 0], attribute[directions >= 0], 1] = False
        return find_best_selectors(
            model.bins,
            model.rows,
            (signs * self._gradients + explained) * degrees,
            model.curvatures * degrees * degrees,
            self._attributes,
            permitted,
            total_curvature=float(model.curvatures.sum()),
            ridge=self._l2,
            set_cost=_SET_COST_PER_NAT * model.noise,
        )

    def append_best_selectors(self, terms: Terms, explained: Array | float = 0) -> _Extension:
        """Extend each of `terms` by the selector with the highest gain."""
        gains, allowed = self.find_selectors(terms, explained)
        choices = (gains * self.gain_multipliers).argmax(axis=1)
        return self.append_selectors(terms, np.arange(len(terms)), choices, gains, allowed)

    def append_selectors(
        self, terms: Terms, parents: Array, choices: Array, gains: Array, allowed: Array
    ) -> _Extension:
        """Extend each term in `parents` by the selector on its attribute in `choices`, if any.

        `gains` and `allowed` are the result of `find_selectors` for `terms`.
        """
        has_selector = gains[parents, choices] > -np.inf
        parents, choices = parents[has_selector], choices[has_selector]
        terms = terms.take_rows(parents)
        empty_slots = np.arange(len(parents)), terms.attribute_indices.argmin(axis=1)
        terms.attribute_indices[empty_slots] = self._attributes[choices]
        terms.allowed[empty_slots] = allowed[parents, choices]
        return _Extension(terms, gains[parents, choices] * self.gain_multipliers[choices], parents)
