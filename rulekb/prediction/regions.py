"""Selects and describes the regions of a page: class, size, confidence and strongest rules."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from itertools import repeat

import numpy as np

from rulekb.engine.images import FeatureCache, ImageEngine, PixelCoordinates
from rulekb.engine.matching import compute_rule_degrees, match_rules
from rulekb.errors import RulekbError
from rulekb.features.region_schema import build_measurement_attributes
from rulekb.model import Match, Rule, RuleBase
from rulekb.model.pixels import Array, Window
from rulekb.model.rescaling import RescaledImage
from rulekb.model.rulebase import filter_tested_attributes
from rulekb.prediction.image_prediction import ImagePrediction
from rulekb.prediction.pixels import resolve_tile_size
from rulekb.prediction.region_statistics import RegionSizes
from rulekb.regions.components import Region
from rulekb.regions.volumes import Volumes
from rulekb.tiles import TILE_SIZE, group_points_by_tile

# Each region is sampled at an equal part of the page's budget of pixels, within these bounds.
_PAGE_SAMPLE_BUDGET = 2_000_000
_MIN_REGION_SAMPLES, _MAX_REGION_SAMPLES = 16, 1000
_STRONGEST_RULE_COUNT = 3
_MAX_CLASSES_FOR_FULL_TILES = 8
_MAX_CHUNK_VALUES = 1_000_000  # Bounds the arrays for the regions that are described together.


def resolve_class_numbers(rulebase: RuleBase, class_name: str | None) -> list[int]:
    """Return a list with the number of `class_name` (0 for `unknown`), or all numbers for None."""
    numbers = {"unknown": 0} | dict(zip(rulebase.class_names, rulebase.class_numbers, strict=True))
    if class_name is not None and class_name not in numbers:
        raise RulekbError(f"no class is called {class_name!r}; there are {', '.join(numbers)}")
    return [*rulebase.class_numbers, 0] if class_name is None else [numbers[class_name]]


def select_regions(
    prediction: ImagePrediction,
    class_name: str | None = None,
    min_pixels: int = 1,
    volumes: Volumes | None = None,
) -> Array:
    """Return the numbers (from 1) of the regions of `class_name` that have at least `min_pixels`.

    For a stack, pass its `volumes` to select among those instead of the page's regions.
    """
    regions = volumes or prediction.regions
    has_class = np.isin(regions.labels, resolve_class_numbers(prediction.rulebase, class_name))
    return np.flatnonzero(has_class & (regions.pixels >= min_pixels)) + 1


def collect_region_sizes(prediction: ImagePrediction, numbers: Array) -> RegionSizes:
    """Return the sizes of the regions `numbers`, with the totals of the page."""
    regions, measurements = prediction.regions, prediction.measurements
    return RegionSizes(
        image=prediction.raster.name,
        unit=measurements.scale.unit,
        total_area=float(measurements.area.sum()),
        total_pixels=int(regions.pixels.sum()),
        labels=regions.labels[numbers - 1],
        areas=measurements.area[numbers - 1],
        pixels=regions.pixels[numbers - 1],
    )


def describe_regions(
    prediction: ImagePrediction,
    numbers: Iterable[int] | None = None,
    with_measurements: bool = False,
) -> list[Region]:
    """Describe the regions `numbers`, by default all of them."""
    return RegionBatch(prediction, numbers).build_regions(with_measurements)


class RegionBatch:
    """The regions `numbers` of a page, by default all. Rules are matched on a sample of each."""

    def __init__(self, prediction: ImagePrediction, numbers: Iterable[int] | None = None) -> None:
        self.prediction, self._rules = prediction, prediction.rulebase.rules
        all_numbers = range(1, prediction.regions.count + 1)
        self.numbers = np.fromiter(all_numbers if numbers is None else numbers, int)
        if len(self.numbers):
            prediction.require_region(self.numbers.min())
            prediction.require_region(self.numbers.max())
        self.labels: Array = prediction.regions.labels[self.numbers - 1]

    def classify_with(self, engine: ImageEngine) -> Array:
        """Return each region's majority label under `engine`, which has the same classes."""
        candidates = np.array([0, *engine.rulebase.class_numbers], np.uint8)

        def count_votes(window: Window, points: PixelCoordinates) -> list[Array]:
            labels = engine.label_window(self.prediction.pixels, window).labels
            return [labels[points] == candidates[:, None]]

        votes = self._average_over_regions(count_votes, len(candidates))
        return np.asarray(candidates[votes.argmax(axis=1)])

    def compute_firing(self, rule: Rule) -> Array:
        """Return the fraction of each region on which `rule` fires."""

        def match_rule(window: Window, points: PixelCoordinates) -> list[Array]:
            if rule.regional:
                return [self.prediction.postprocessor.render_firing(rule, window)[points][None]]
            return [self._match_at(match_rules, [rule], window, points, {})]

        return self._average_over_regions(match_rule, 1)[:, 0]

    def build_regions(self, with_measurements: bool = False) -> list[Region]:
        """Describe the regions, in chunks that bound the memory."""
        prediction, rulebase = self.prediction, self.prediction.rulebase
        page_regions, unit = prediction.regions, prediction.geometry.area_unit
        weights = _compute_final_weights(rulebase, prediction.engine.match)
        class_names = (*rulebase.class_names, None)  # Unknown has the index -1.
        index_by_label = np.full(256, -1)
        index_by_label[list(rulebase.class_numbers)] = range(len(rulebase.classes))
        values_per_region = len(self._rules) + 20
        chunk_count = len(self.numbers) * values_per_region // _MAX_CHUNK_VALUES + 1
        regions: list[Region] = []
        for rows in np.array_split(np.arange(len(self.numbers)), chunk_count):
            numbers, class_indices = self.numbers[rows], index_by_label[self.labels[rows]]
            confidence = self._mean_scores[0][rows, class_indices]
            regions += map(
                Region,
                numbers.tolist(),
                [class_names[index] for index in class_indices.tolist()],
                page_regions.pixels[numbers - 1].tolist(),
                prediction.measurements.area[numbers - 1].tolist() if unit else repeat(None),
                repeat(unit),
                map(tuple, page_regions.interior_points[numbers - 1].tolist()),
                map(Window._make, page_regions.boxes[numbers - 1].tolist()),
                np.ma.array(confidence, mask=class_indices < 0).tolist(),
                self._find_strongest_rules(rows, class_indices, weights),
                repeat(prediction.raster.name),
                self._iter_measurements(numbers) if with_measurements else repeat({}),
            )
        return regions

    def _iter_measurements(self, numbers: Array) -> Iterator[dict[str, float | str | None]]:
        """Yield each region's measurements by name, with None for an undefined one."""
        prediction, columns = self.prediction, {}
        class_names, bands = prediction.rulebase.class_names, prediction.engine.spec.bands
        for attribute in build_measurement_attributes(class_names, bands):
            if attribute.name in ("class", "pixels"):  # `Region` has fields for these.
                continue
            column = np.ma.masked_invalid(
                prediction.measurements[attribute.name][numbers - 1]
            ).tolist()
            if attribute.is_categorical:
                column = [None if code is None else attribute.values[int(code)] for code in column]
            columns[attribute.name] = column
        return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))

    def _find_strongest_rules(
        self, rows: Array, class_indices: Array, weights: Array
    ) -> Iterator[tuple[str, ...]]:
        """Name, for each of the batch's `rows`, the rules that most favour its class.

        Under evidence matching, a rule's support is measured against the runner-up class.
        """
        probabilities, degrees = (means[rows] for means in self._mean_scores)
        support = weights.T[class_indices]
        if self.prediction.engine.match is Match.EVIDENCE and weights.shape[1] > 1:
            probabilities[np.arange(len(rows)), class_indices] = -1
            support -= weights.T[probabilities.argmax(axis=1)]
        support *= degrees * (class_indices >= 0)[:, None]
        strongest = np.argsort(-support, kind="stable")[:, :_STRONGEST_RULE_COUNT]
        strongest[np.take_along_axis(support, strongest, 1) <= 0] = -1

        @cache
        def list_names(rule_indices: tuple[int, ...]) -> tuple[str, ...]:
            return tuple(self._rules[index].name for index in rule_indices if index >= 0)

        return map(list_names, map(tuple, strongest.tolist()))

    @cached_property
    def _mean_scores(self) -> tuple[Array, Array]:
        """The mean probabilities (regions, classes) and mean degrees of match (regions, rules)."""
        class_count = len(self.prediction.rulebase.classes)
        enabled = [index for index, rule in enumerate(self._rules) if not rule.disabled]
        rules = [self._rules[index] for index in enabled]

        def score_points(window: Window, points: PixelCoordinates) -> list[Array]:
            cache: FeatureCache = {}
            probabilities = self.prediction.label_tile(window, True, cache).probabilities
            assert probabilities is not None
            degrees = self._match_at(compute_rule_degrees, rules, window, points, cache)
            return [probabilities[:, *points], degrees]

        means = self._average_over_regions(score_points, class_count + len(rules))
        degrees = np.zeros((len(means), len(self._rules)), np.float32)
        degrees[:, enabled] = means[:, class_count:]
        return means[:, :class_count], degrees

    def _match_at(
        self,
        match: Callable[..., Array],
        rules: list[Rule],
        window: Window,
        points: PixelCoordinates,
        cache: FeatureCache,
    ) -> Array:
        """Apply `match` to `rules` at `points` of `window`. Returns shape (rules, points)."""
        prediction = self.prediction
        attributes = filter_tested_attributes(prediction.rulebase.attributes, rules)
        names = [attribute.name for attribute in attributes]
        values = prediction.engine.sample_attributes(
            prediction.pixels, window, names, points, cache
        )
        return match(rules, attributes, values)

    def _average_over_regions(
        self, measure: Callable[[Window, PixelCoordinates], list[Array]], value_count: int
    ) -> Array:
        """Average `measure` over each region's sample. Returns shape (regions, `value_count`).

        `measure` returns arrays of shape (values, points), with `value_count` rows in total.
        """
        prediction, sums = self.prediction, np.zeros((len(self.numbers), value_count), np.float32)
        if not len(sums):
            return sums
        budget = _PAGE_SAMPLE_BUDGET // prediction.regions.count
        sample_size = min(_MAX_REGION_SAMPLES, max(_MIN_REGION_SAMPLES, budget))
        rows, xs, ys = prediction.regions.sample_regions(self.numbers, sample_size)

        def sum_tile(tile: tuple[Window, Array]) -> tuple[Array, Array]:
            window, indices = tile
            tile_rows, starts = np.unique(rows[indices], return_index=True)
            arrays = measure(window, (ys[indices] - window.top, xs[indices] - window.left))
            totals = [np.add.reduceat(array, starts, 1, np.float32) for array in arrays]
            return tile_rows, np.vstack(totals).T

        tiles = group_points_by_tile(ys, xs, _choose_sampling_tile_size(prediction))
        for tile_rows, totals in prediction.map_tiles_in_order(
            sum_tile, tiles, "Measuring regions"
        ):
            sums[tile_rows] += totals
        sums /= np.bincount(rows)[:, None].astype(np.float32)
        return sums


def _choose_sampling_tile_size(prediction: ImagePrediction) -> int:
    """Small tiles spend most time on their halos, so use full tiles where memory allows it."""
    engine = prediction.engine
    has_small_maps = (
        engine.spec.grid > 1 and len(engine.rulebase.classes) <= _MAX_CLASSES_FOR_FULL_TILES
    )
    if has_small_maps and not (prediction.tile or isinstance(prediction.pixels, RescaledImage)):
        return TILE_SIZE
    return resolve_tile_size(engine, prediction.tile, probabilities=True)


def _compute_final_weights(rulebase: RuleBase, match: Match) -> Array:
    """Return what each rule adds to the last level's scores, with shape (rules, classes).

    A cover counts 1 for its class, and only on the last level.
    """
    is_evidence = match is Match.EVIDENCE
    class_indices = {name: index for index, name in enumerate(rulebase.class_names)}
    weights, row = np.zeros((len(rulebase.rules), len(class_indices))), 0
    for level in rulebase.levels:
        weights *= level.carry if is_evidence else 0
        for rule in level.rules:
            for conclusion in rule.conclusions:
                weight = (conclusion.weight or 0) if is_evidence else 1
                weights[row, class_indices[conclusion.class_name]] += weight
            row += 1
    return weights
