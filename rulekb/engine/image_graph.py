"""A rule base for images as one graph, from the pixels to the scores of the last level."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from hashlib import blake2b
from itertools import accumulate
from typing import Any

import numpy as np

from rulekb.engine.levels import CompiledLevels, InferenceBackend, LevelResult, Outcome
from rulekb.engine.scoring import NoveltyDetector, Scorer
from rulekb.engine.spatial import ScoreMaps, select_planes, take_top_score
from rulekb.features.arithmetic import apply_pointwise
from rulekb.features.catalogue import NOVELTY_STEPS, build_feature_node, get_section_radius
from rulekb.features.filters import resample_to_stride, resample_window, smooth_gaussian
from rulekb.features.graph import FeatureMap, Node, OutputRequest
from rulekb.features.sections import share_between_sections
from rulekb.features.signatures import RecipeContext
from rulekb.features.source import build_nodata_node
from rulekb.model import Attribute, Level, Match, RuleBase
from rulekb.model.pixels import Array, Window

_STRIP_SIZE = 1 << 20  # The number of attribute values that are gathered at a time.
_MIN_EVIDENCE = 1e-4  # Larger than the rounding error of a sum of weights.

_LevelNodes = LevelResult[Node, list[Node]]


class _HashedArgument:
    """A `value` as the argument of a node, which identifies it by a digest of `content`."""

    def __init__(self, value: Any, *content: object) -> None:
        self.value = value
        self._digest = blake2b(pickle.dumps(content), digest_size=16).hexdigest()

    def __repr__(self) -> str:
        return self._digest


class ImageGraph(InferenceBackend[Node, list[Node]]):
    """The backend for pixels, in which every number is a node of the feature graph.

    `inference` has the nodes of all levels, and `attributes` the node for each attribute name.
    `interpolates` says whether pixels between the grid's samples get interpolated scores.
    """

    def __init__(self, rulebase: RuleBase, match: Match, closed_set: bool = False) -> None:
        assert rulebase.image
        self.rulebase, self.match = rulebase, match
        self.spec, self.grid = rulebase.image, rulebase.image.grid
        self.nodata_mask = build_nodata_node(self.spec)
        self.attributes: dict[str, Node] = {}
        self._tie_masks: dict[Node, Node] = {}
        self.inference = CompiledLevels(rulebase, match, closed_set, np.float32).run(self)
        self.interpolates = any(step.name == "interpolate" for step in rulebase.levels[-1].steps)

    def declare_level(self, level: Level, previous: Outcome[Node] | None) -> None:
        context = RecipeContext(self.spec, self._wrap_scores(*previous) if previous else None)
        self.attributes |= {
            a.name: build_feature_node(a.recipe, context) for a in level.attributes if a.recipe
        }

    def get_values(self, attributes: Sequence[Attribute]) -> list[Node]:
        return [self.attributes[attribute.name] for attribute in attributes]

    def get_column(self, values: list[Node], row: int) -> Node:
        return values[row]

    def compute_columns(self, scorer: Scorer) -> list[Node]:
        inputs = self.get_values(scorer.attributes)
        if not (logic := scorer.logic):
            return inputs
        function = _HashedArgument(
            lambda values: [logic.run(values).values[len(inputs) :]], "logic", logic.bytecode
        )
        added_count = len(scorer.columns) - len(inputs)
        added = Node(_compute_by_strips, inputs, function, added_count, stride=self.grid)
        return inputs + [select_planes(added, index) for index in range(added_count)]

    def score_rules(
        self, scorer: Scorer, values: list[Node], previous: Outcome[Node] | None
    ) -> Outcome[Node]:
        content = scorer.program, scorer.terms, scorer.weights, scorer.ranks, scorer.priors
        if scorer.match is Match.EVIDENCE:
            inputs = [*values, previous.scores] if previous and scorer.carry else values
            argument = _HashedArgument(scorer, content, scorer.carry)
            scores = Node(_compute_evidence, inputs, argument, stride=self.grid)
            return Outcome(scores, self._wrap_scores(scores).best)
        function = _HashedArgument(
            scorer.match_covers, content, scorer.attribute_count, scorer.match
        )
        class_count = len(scorer.priors)
        covers = Node(_compute_by_strips, values, function, class_count + 2, stride=self.grid)
        scores = select_planes(covers, 0, class_count)
        self._tie_masks[scores] = select_planes(covers, class_count + 1)
        return Outcome(scores, select_planes(covers, class_count))

    def finish_level(self, result: _LevelNodes, previous: _LevelNodes | None) -> _LevelNodes:
        """Apply the spatial steps, and restore the labels that earlier levels made final."""
        level, *later_levels = self.rulebase.levels[result.scorer.level_number - 1 :]
        maps, steps = self._wrap_scores(*result.outcome), []
        for step in level.steps:
            if step.name != "interpolate":
                maps = maps.apply_step(step)
                steps.append((step.name, maps.scores))
        scores, best = maps.scores, maps.best
        final_mask = self._build_final_mask(previous) if previous else None
        if previous and final_mask:
            scores = apply_pointwise(_select_by_mask, final_mask, previous.outcome.scores, scores)
            best = apply_pointwise(_select_by_mask, final_mask, previous.outcome.best, best)
        section_radius = get_section_radius(later_levels[0]) if later_levels else 0
        if self.match is Match.EVIDENCE and section_radius:
            scores = share_between_sections(scores, section_radius)
        return replace(result, outcome=Outcome(scores, best), steps=steps, final_mask=final_mask)

    def apply_function(self, function: Callable[..., Array], *arguments: Any) -> Node:
        nodes = [
            resample_to_stride(node, self.grid) for node in arguments if isinstance(node, Node)
        ]
        return Node(_call_function, nodes, function, arguments[: -len(nodes)])

    def find_conflicts(self, result: _LevelNodes) -> Node:
        tie_mask = self._tie_masks[result.rule_scores]
        return self.apply_function(_find_remaining_ties, tie_mask, result.outcome.scores)

    def find_undecided(self, result: _LevelNodes, rejections: Iterable[Node]) -> Node:
        scorer = result.scorer
        logic, check, class_count = scorer.logic, scorer.undecided_check, len(scorer.priors)
        assert logic
        assert check

        def check_strip(values: Array) -> list[Array]:
            scores, (best,), inputs = np.split(values, [class_count, class_count + 1])
            return [check.find_undecided(logic.run(inputs), scores, best.astype(np.intp))]

        function = _HashedArgument(check_strip, "undecided", logic.bytecode, scorer.rules)
        nodes = [result.rule_scores, result.outcome.best, *self.get_values(scorer.attributes)]
        return Node(_compute_by_strips, nodes, function, 1, stride=self.grid)

    def find_unsupported(self, result: _LevelNodes) -> Node:
        priors = tuple(result.scorer.priors.tolist())
        weight_sums = self.apply_function(_subtract_priors, priors, result.rule_scores)
        top_sum = take_top_score(self._apply_novelty_steps(weight_sums))
        return apply_pointwise(np.less, top_sum, _MIN_EVIDENCE)

    def compute_novelty(self, detector: NoveltyDetector, values: list[Node], best: Node) -> Node:
        function = _HashedArgument(
            lambda rows: [detector.compute_novelty(rows[1:], rows[0])],
            "novelty",
            detector.program,
            detector.class_indices,
            detector.tolerances,
        )
        # A measure that is smoothed afterwards need not be finer than its attributes.
        finest = min((node.stride for node in values if self.rulebase.unknown.steps), default=1)
        novelty = Node(
            _compute_by_strips, [best, *values], function, 1, stride=max(self.grid, finest)
        )
        return self._apply_novelty_steps(novelty)

    def _wrap_scores(self, scores: Node, best: Node | None = None) -> ScoreMaps:
        tie_mask = self._tie_masks.get(scores)
        return ScoreMaps(self.rulebase.class_names, self.match, scores, best, tie_mask)

    def _build_final_mask(self, result: _LevelNodes) -> Node | None:
        """Return where the label is final after the level of `result`."""
        if not (thresholds := dict(self.rulebase.levels[result.scorer.level_number - 1].final)):
            return result.final_mask
        min_scores = tuple(thresholds.get(name, np.inf) for name in self.rulebase.class_names)
        top_score = take_top_score(result.outcome.scores)
        mask = self.apply_function(_find_final_labels, min_scores, result.outcome.best, top_score)
        return apply_pointwise(np.maximum, result.final_mask, mask) if result.final_mask else mask

    def _apply_novelty_steps(self, measure: Node) -> Node:
        for step in self.rulebase.unknown.steps:
            options = NOVELTY_STEPS[step.name].resolve_options(step)
            if step.name == "vote":
                measure = apply_pointwise(_cast_votes, measure, float(options["share"]))
            measure = smooth_gaussian(measure, float(options["window"]) / 2)
        return resample_to_stride(measure, self.grid)


def _iter_strips(
    request: OutputRequest, maps: Sequence[FeatureMap]
) -> Iterator[tuple[slice, Array]]:
    """Yield the flat range of each strip of `request`, and `maps` as (planes, samples)."""
    top, left, bottom, right = request.window
    *first_planes, plane_count = accumulate((len(source.array) for source in maps), initial=0)
    width = right - left
    strip_height = max(1, _STRIP_SIZE // (width * max(1, plane_count)))
    buffer = np.empty(plane_count * min(strip_height, bottom - top) * width, np.float32)
    for y in range(top, bottom, strip_height):
        strip = Window(y, left, min(y + strip_height, bottom), right)
        start, count = (y - top) * width, strip.shape[0] * width
        values = buffer[: plane_count * count].reshape(plane_count, *strip.shape)
        for source, plane in zip(maps, first_planes, strict=True):
            resample_window(
                source, strip, request.stride, values[plane : plane + len(source.array)]
            )
        yield slice(start, start + count), values.reshape(plane_count, count)


def _compute_by_strips(request: OutputRequest, *arguments: Any) -> Array:
    """Apply a function that takes (planes, samples), and stack the arrays that it returns."""
    *maps, function, plane_count = arguments
    out = request.allocate_output(plane_count)
    for samples, values in _iter_strips(request, maps):
        planes = [np.atleast_2d(array) for array in function.value(values)]
        np.concatenate(planes, out=out.reshape(plane_count, -1)[:, samples])
    return out


def _compute_evidence(request: OutputRequest, *arguments: Any) -> Array:
    """The last input is the previous level's scores, if the scorer carries them over."""
    *maps, argument = arguments
    scorer: Scorer = argument.value
    scores = request.allocate_output(len(scorer.priors))
    if scorer.carry:
        np.multiply(maps.pop().view(request.window), np.float32(scorer.carry), out=scores)
        scores += scorer.priors[:, None, None]
    else:
        scores[:] = scorer.priors[:, None, None]
    for samples, values in _iter_strips(request, maps):
        scorer.add_evidence(values, scores.reshape(len(scores), -1), samples.start)
    return scores


def _call_function(request: OutputRequest, *arguments: Any) -> Array:
    *maps, function, constants = arguments
    result = function(*constants, *(source.view(request.window) for source in maps))
    return np.asarray(result, np.float32).reshape(-1, *request.window.shape)


def _find_remaining_ties(tie_mask: Array, scores: Array) -> Array:
    return np.where((scores == scores.max(axis=0)).sum(axis=0) > 1, tie_mask, 0)


def _subtract_priors(priors: tuple[float, ...], scores: Array) -> Array:
    return scores - np.array(priors, np.float32)[:, None, None]


def _find_final_labels(min_scores: tuple[float, ...], best: Array, top_score: Array) -> Array:
    return top_score >= np.array(min_scores, np.float32).take(best.astype(np.intp))


def _select_by_mask(mask: Array, if_set: Array, if_clear: Array, out: Array) -> None:
    out[:] = np.where(mask > 0, if_set, if_clear)


def _cast_votes(measure: Array, min_fraction: float, out: Array) -> None:
    np.subtract(measure > 0, min_fraction, out=out)
