"""The class scores of a level as nodes, and the spatial steps that change them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rulekb.engine.score_kernels import add_planes, argmax_planes, softmax_planes
from rulekb.features.arithmetic import apply_pointwise
from rulekb.features.catalogue import SPATIAL_STEPS
from rulekb.features.filters import (
    correlate_separable,
    get_offset,
    resample_to_stride,
    resample_window,
    smooth_gaussian,
)
from rulekb.features.graph import FeatureMap, Node, OutputRequest
from rulekb.features.kernels import allocate_scratch
from rulekb.features.sections import share_between_sections, shift_section
from rulekb.model import Match, Recipe
from rulekb.model.pixels import Array

_MIN_PROBABILITY = 1e-13


@dataclass(frozen=True)
class ScoreMaps:
    """`scores` has a plane for each class.

    For covers, `ranked_best` is the best class with ties broken by t-weight, and `tie_mask` is
    set where the t-weights are equal too.
    """

    class_names: tuple[str, ...]
    match: Match
    scores: Node
    ranked_best: Node | None = None
    tie_mask: Node | None = None

    @cached_property
    def best(self) -> Node:
        return self.ranked_best or Node(_compute_argmax, [self.scores])

    @cached_property
    def probabilities(self) -> Node:
        """The softmax under evidence matching. For covers, 1 for the label and 0 for the rest."""
        if self.match is Match.EVIDENCE:
            return Node(_compute_softmax, [self.scores])
        return self._build_votes()

    def build_probability_node(self, class_name: str, section_offset: int = 0) -> Node:
        """Return the probability of `class_name`, `section_offset` sections along a stack."""
        probabilities = self.probabilities
        if section_offset and self.match is Match.EVIDENCE:  # ImageGraph has shared these scores.
            probabilities = Node(_compute_softmax, [shift_section(self.scores, section_offset)])
        elif section_offset:
            probabilities = shift_section(share_between_sections(probabilities, 0), section_offset)
        return select_planes(probabilities, self.class_names.index(class_name))

    def build_label_node(self) -> Node:
        """Return the best class, which is NaN where strict covers do not match or conflict."""
        if self.match is Match.STRICT:
            top_score = take_top_score(self.scores)
            return apply_pointwise(_mask_unmatched, self.best, top_score, self.tie_mask or 0)
        return self.best

    def apply_step(self, step: Recipe) -> "ScoreMaps":
        """Return the scores after the spatial `step`, which must not be `interpolate`."""
        build_scores = getattr(self, f"_apply_{step.name}")
        scores = build_scores(**SPATIAL_STEPS[step.name].resolve_options(step))
        return ScoreMaps(self.class_names, self.match, scores)

    def _apply_smooth(self, window: float) -> Node:
        source = self.probabilities if self.match is Match.EVIDENCE else self.scores
        mean = resample_to_stride(smooth_gaussian(source, window / 2), source.stride)
        return self._convert_to_scores(mean)

    def _apply_agree(self, window: float, strength: float, rounds: int) -> Node:
        """Mean-field inference in a Potts model (Krähenbühl and Koltun 2011)."""
        maps = self
        for _ in range(int(rounds)):
            neighbourhood = smooth_gaussian(maps.probabilities, window / 2)
            scores = Node(_add_scaled, [self.scores, neighbourhood], strength)
            maps = ScoreMaps(self.class_names, self.match, scores)
        return maps.scores

    def _apply_majority(self, window: int) -> Node:
        side = 2 * int(window / self.scores.stride / 2) + 1
        counts = correlate_separable(self._build_votes(), (1.0,) * side, (1.0,) * side)
        return self._convert_to_scores(apply_pointwise(np.divide, counts, side * side))

    def _convert_to_scores(self, fractions: Node) -> Node:
        if self.match is not Match.EVIDENCE:
            return fractions
        # The top score is added back, so that a step changes little where the neighbours agree.
        return apply_pointwise(_compute_logarithm, fractions, take_top_score(self.scores))

    def _build_votes(self) -> Node:
        return Node(_encode_one_hot, [self.build_label_node()], len(self.class_names))


def select_planes(source: Node, start: int, count: int = 1) -> Node:
    """Return a node for `count` planes of `source`, from the index `start`."""
    return Node(_copy_planes, [source], start, count)


def take_top_score(scores: Node) -> Node:
    """Return a node for the maximum over the planes of `scores`."""
    return Node(_compute_maximum, [scores])


def _compute_maximum(request: OutputRequest, source: FeatureMap) -> Array:
    return np.asarray(source.view(request.window).max(axis=0, keepdims=True))


def _copy_planes(request: OutputRequest, source: FeatureMap, start: int, count: int) -> Array:
    out = request.allocate_output(count)
    out[:] = source.view(request.window)[start : start + count]
    return out


def _compute_argmax(request: OutputRequest, scores: FeatureMap) -> Array:
    out = request.allocate_output()
    argmax_planes(
        scores.array, *get_offset(request, scores), allocate_scratch(out.shape[2]), out[0]
    )
    return out


def _compute_softmax(request: OutputRequest, scores: FeatureMap) -> Array:
    out = request.allocate_output(len(scores.array))
    softmax_planes(scores.array, *get_offset(request, scores), allocate_scratch(out.shape[2]), out)
    return out


def _encode_one_hot(request: OutputRequest, labels: FeatureMap, class_count: int) -> Array:
    out = request.allocate_output(class_count)
    np.equal(labels.view(request.window), np.arange(class_count)[:, None, None], out=out)
    return out


def _mask_unmatched(best: Array, top_score: Array, tie_mask: Array, out: Array) -> None:
    out[:] = np.where((top_score > 0) & (tie_mask == 0), best, np.nan)


def _compute_logarithm(fractions: Array, offset: Array, out: Array) -> None:
    np.add(np.log(np.maximum(fractions, _MIN_PROBABILITY, out=out), out=out), offset, out=out)


def _add_scaled(
    request: OutputRequest, scores: FeatureMap, addend: FeatureMap, factor: float
) -> Array:
    out = request.allocate_output(len(scores.array))
    resample_window(addend, request.window, request.stride, out)
    add_planes(scores.array, *get_offset(request, scores), np.float32(factor), out)
    return out
