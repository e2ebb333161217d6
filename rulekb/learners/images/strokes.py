"""Rules from a few strokes and from the pixels that were left unpainted, fast enough to follow a
brush."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any
from zlib import crc32

import numpy as np
from scipy.ndimage import gaussian_filter

from rulekb.engine.image_graph import ImageGraph
from rulekb.engine.images import ImageEngine
from rulekb.features import catalogue
from rulekb.features.signatures import FeatureDict
from rulekb.learners.boosting.options import BoostingOptions
from rulekb.learners.examples import get_sample_weights, select_examples, subsample_examples
from rulekb.learners.images.crops import TrainingCrop, collect_label_statistics
from rulekb.learners.images.holdout import (
    Validation,
    mask_labels,
    set_final_steps,
    validate_rulebases,
)
from rulekb.learners.images.levels import (
    CropSample,
    TrainingConfig,
    add_candidate_level,
    fit_last_level,
    remove_unused_attributes,
)
from rulekb.learners.images.novelty import add_image_bounds
from rulekb.learners.images.pseudo_labels import predict_pseudo_labels
from rulekb.learners.statistics import add_rule_statistics
from rulekb.model import Attribute, ImageSpec, Recipe, Rule, RuleBase
from rulekb.model.pixels import Array, ImageSet, Window, get_full_window
from rulekb.model.training import Examples
from rulekb.tiles import map_parallel

SampleCache = dict[object, Any]

_TILE_SIZE = 128  # a new stroke has the attributes of its own tiles computed
_PAINTED_PER_TILE, _MAX_PAINTED_SAMPLES = 300, 4000  # cases; the first is for each class
_UNPAINTED_SAMPLE_SIZE, _MAX_PSEUDO_LABELS = (
    16_000,
    4000,
)  # cases: enough to meet a rare class, and to fit to
_FREQUENCY_EXPONENT = 0.5  # the power of its share by which a class counts among the guesses
_PAINTED_WEIGHT = 0.15  # the weight of the painted cases among all
_OPTIONS = BoostingOptions(
    attribute_fraction=0.5, sample_size=1500, max_bins=24, overgrowth=0.25, l2=1
)
_MAX_CONDITIONS_PER_CLASS = 18  # conditions, which leaves room for rules over regions
_RADII = 0, 2, 4, 8, 16, 32  # px: wider attributes would learn where a stroke was drawn
_RADIUS_EXPONENT = 0.65  # the power of its reach by which one counts less, having fewer examples
_COLOUR_FEATURE_WEIGHT = (
    2.5  # and the factor for those of colour, which the many of shape would outvote
)
_NEIGHBOURS = range(1, 9)  # px apart
_MAX_FULL_RESOLUTION_SIZE = 256  # px: of a larger image, every second pixel is sample enough
_WINDOWS, _WIDE_WINDOW = (
    (4, 3, 2),
    16,
)  # of smoothing: for fine structure, and one that textures survive
_NARROW_RADIUS, _SEPARABLE_ERROR = 4, 0.03  # px; a held-out error
_FAILURE_LOSS = 0.45  # a held-out loss, as where only their direction tells textures apart
_RETRY_PAINT_RATIO = (
    1.3  # textures that lost are slow to try, so they wait until the paint has grown so much
)
_MAX_TILES = 8  # on which smoothing is tried
_CONFIDENT_PROBABILITY = 0.9  # a probability
_MIN_RETENTION = 0.9  # the share of a class's sure pixels that smoothing must leave to it
_MIN_TEXTURE_RETENTION = (
    0.85  # the same under rules for textures, where fine structure leaves under 0.8
)


@dataclass(frozen=True)
class _UniformMask:
    """A mask with the same label on every pixel."""

    shape: tuple[int, int]

    def read(self, window: Window) -> Array:
        return np.ones((1, *window.shape), np.uint8)


class StrokeLearner:
    """The painted pixels, and a sample of all pixels of the images that they are in.

    `cache` holds the attributes of the last call, and gets those of this one.
    """

    def __init__(self, config: TrainingConfig, images: ImageSet, cache: SampleCache) -> None:
        self.config, images = config, replace(images, classes=config.locked.template.classes)
        side = max(max(image.labels.shape) for image in images.images)
        self._tiles = collect_label_statistics(
            images, config.create_rng(), min(_TILE_SIZE, max(8, side // 4))
        ).crops
        painted = (images.images[n] for n in sorted({tile.origin for tile in self._tiles}))
        everywhere = tuple(replace(i, labels=_UniformMask(i.labels.shape)) for i in painted)
        scenes = collect_label_statistics(
            replace(images, images=everywhere), config.create_rng()
        ).crops

        max_radius = _RADII[
            -min(3, (len(images.spec.bands) + 1) // 2)
        ]  # more bands tell more nearby
        candidates = catalogue.filter_by_radius(
            catalogue.list_structure_features(*config.colours), max_radius
        )
        self._draft = add_candidate_level(
            config, replace(config.locked.template, image=config.get_image_spec(1)), candidates
        )
        self._nodes = ImageGraph(self._draft, self._draft.match).get_values(self._draft.attributes)
        self._feature_weights, self._narrow = _compute_feature_weights(
            self._draft.attributes, candidates
        )
        self._cached_samples, self._used = cache.get("samples", {}), dict[object, CropSample]()
        self._painted = self._sample_examples(self._tiles, 1, _PAINTED_PER_TILE)[0]
        unpainted, x = self._sample_examples(
            scenes,
            1 + (side > _MAX_FULL_RESOLUTION_SIZE),
            _UNPAINTED_SAMPLE_SIZE // len(scenes) + 32,
        )
        apart = ~np.isin(np.diff(x, prepend=0), _NEIGHBOURS)
        self._unpainted = replace(unpainted, groups=apart.cumsum())
        cache["samples"], self._cache = self._used, cache
        self._paint = config.label_statistics.totals.sum()
        squares = np.median(config.label_statistics.count_labelled_blocks(16))
        self._size = config.get_budget(
            min(3 + round(1.2 * squares**0.5), _MAX_CONDITIONS_PER_CLASS)
        )

        shown = np.array([tile.count_labels(config.class_count) > 0 for tile in self._tiles])
        withheld = shown & (shown.cumsum(axis=0) % 3 == 2)  # each class in every third of its tiles
        self.training_crops, self.validation_crops = (
            _mask_classes(self._tiles, side) for side in (~withheld, withheld)
        )
        is_validation = withheld[self._painted.groups, self._painted.target]
        self._halves = [
            select_examples(self._painted, np.flatnonzero(side))
            for side in (~is_validation, is_validation)
        ]

    def learn_rules(self, initial_rules: Sequence[Rule]) -> tuple[RuleBase, Validation, bool]:
        """Return the rules from all strokes, the validation of those from `training_crops`, and
        whether to try rules for textures."""
        unpainted_subset = select_examples(
            self._unpainted, np.flatnonzero(np.asarray(self._unpainted.groups) % 4 == 0)
        )
        with ThreadPoolExecutor(1) as pool:
            trial = pool.submit(self._fit_rules, self._halves[0], unpainted_subset, ())
            rulebase = self._fit_rules(self._painted, self._unpainted, initial_rules)
            compute_retention = _build_retention_function(rulebase, self._tiles)
            window = next(
                (window for window in _WINDOWS if compute_retention(window) >= _MIN_RETENTION), 0
            )
            validation = validate_rulebases(
                [_add_smoothing(trial.result(), window)], self.validation_crops
            )[0]
            due = self.validation_crops and self._paint > _RETRY_PAINT_RATIO * self._cache.get(
                "textures lost at", 0
            )
            try_textures = due and (
                validation.loss > _FAILURE_LOSS or compute_retention(_WIDE_WINDOW) >= _MIN_RETENTION
            )
            try_textures = try_textures and not self._is_locally_separable()
        return _add_smoothing(rulebase, window), validation, bool(try_textures)

    def accept_texture_rules(self, textures: RuleBase, as_good: bool) -> bool:
        """Rules for textures must also find wide regions in the image, before any step."""
        is_accepted = (
            as_good
            and _build_retention_function(textures, self._tiles)(2 * _WIDE_WINDOW)
            >= _MIN_TEXTURE_RETENTION
        )
        self._cache["textures lost at"] = 0 if is_accepted else self._paint
        return is_accepted

    def add_novelty_bounds(self, rulebase: RuleBase) -> RuleBase:
        return add_image_bounds(
            self.config, rulebase, _concatenate_examples([self._painted, self._unpainted])
        )

    def _fit_rules(
        self, painted: Examples, unpainted: Examples, initial_rules: Sequence[Rule]
    ) -> RuleBase:
        """Rules that follow the painted cases, and the teacher on the others."""
        config, rng = self.config, self.config.create_rng()
        painted = subsample_examples(painted, _MAX_PAINTED_SAMPLES, rng)
        target = predict_pseudo_labels(painted, unpainted, self._feature_weights, rng)
        pseudo_labelled = replace(
            unpainted, target=target, weights=_compute_tempered_weights(target, _FREQUENCY_EXPONENT)
        )
        weighted_painted = replace(
            painted, weights=_PAINTED_WEIGHT * _compute_tempered_weights(painted.target, 0)
        )
        subsets = (
            subsample_examples(weighted_painted, _MAX_PSEUDO_LABELS // 2, rng),
            subsample_examples(pseudo_labelled, _MAX_PSEUDO_LABELS, rng),
        )
        rulebase = fit_last_level(
            config, self._draft, _concatenate_examples(subsets), self._size, _OPTIONS, initial_rules
        )
        rules = add_rule_statistics(rulebase.rules, weighted_painted)
        level = replace(rulebase.levels[0], rules=tuple(rules))
        return remove_unused_attributes(replace(rulebase, levels=(level,)))

    def _is_locally_separable(self) -> bool:
        """Whether the nearest pixels alone tell the classes of the held strokes."""
        training_set, validation_set = (
            subsample_examples(half, _MAX_PAINTED_SAMPLES, self.config.create_rng())
            for half in self._halves
        )
        apart = replace(validation_set, groups=np.arange(len(validation_set.target)))
        predicted = predict_pseudo_labels(
            training_set, apart, self._feature_weights * self._narrow, self.config.create_rng()
        )
        return bool(np.mean(predicted != validation_set.target) < _SEPARABLE_ERROR)

    def _sample_examples(
        self, crops: Sequence[TrainingCrop], grid: int, per_class: int
    ) -> tuple[Examples, Array]:
        """Cases whose group is their crop's position, and their columns."""
        config, draft = self.config, self._draft
        spec, usable = config.get_image_spec(grid), [c.labels[::grid, ::grid].any() for c in crops]

        def sample_crop(index: int) -> tuple[Examples, Array]:
            crop = crops[index]
            content = (crc32(a.tobytes()) for a in (crop.pixels, crop.labels))
            key = spec, per_class, crop.labels.shape, *content
            samples = self._cached_samples.get(key) or CropSample(
                [crop], spec, config.class_count, per_class, 0
            )
            self._used[key], values = samples, samples.compute_planes(self._nodes)
            groups = np.full(len(samples.target), index)
            examples = Examples(draft.attributes, values, draft.class_names, samples.target)
            return replace(examples, groups=groups), samples.x

        subsets, columns = zip(
            *map_parallel(sample_crop, np.flatnonzero(usable).tolist()), strict=True
        )
        return _concatenate_examples(subsets), np.hstack(columns)


def _compute_feature_weights(
    attributes: Sequence[Attribute], candidates: FeatureDict
) -> tuple[Array, Array]:
    """How much each attribute counts for the teacher, and whether it is a narrow one."""
    within = {radius: catalogue.filter_by_radius(candidates, radius) for radius in _RADII}
    radii = np.array(
        [min((r for r in within if a.name in within[r]), default=0) for a in attributes]
    )
    grey = catalogue.list_structure_features(ImageSpec(), ())
    colours = np.array([1 if a.name in grey else _COLOUR_FEATURE_WEIGHT for a in attributes])
    return colours * (radii + 3.0) ** -_RADIUS_EXPONENT, radii <= _NARROW_RADIUS


def _concatenate_examples(subsets: Sequence[Examples]) -> Examples:
    return replace(
        subsets[0],
        values=np.hstack([subset.values for subset in subsets]),
        target=np.hstack([subset.target for subset in subsets]),
        weights=np.hstack([get_sample_weights(subset) for subset in subsets]),
        groups=np.hstack([np.asarray(subset.groups) for subset in subsets]),
    )


def _compute_tempered_weights(target: Array, power: float) -> Array:
    """Weights that add up to 1, by which each class counts as this power of its cases."""
    weights = np.bincount(target)[target] ** (power - 1.0)
    return np.asarray(weights / weights.sum())


def _add_smoothing(rulebase: RuleBase, window: int) -> RuleBase:
    return set_final_steps(
        rulebase, 1, [Recipe.from_call("smooth", window=window)] if window else []
    )


def _mask_classes(tiles: Sequence[TrainingCrop], classes: Array) -> list[TrainingCrop]:
    masks = (
        np.r_[False, class_mask][tile.labels]
        for tile, class_mask in zip(tiles, classes, strict=True)
    )
    return mask_labels(tiles, list(masks))


def _build_retention_function(
    rulebase: RuleBase, tiles: Sequence[TrainingCrop]
) -> Callable[[int], float]:
    """For a window of smoothing, the least share that is left of a class's sure pixels.

    Strokes seldom show how thin a class can be, so these stand in, near its fullest tile.
    """
    engine, class_count = ImageEngine(rulebase, closed_set=True), len(rulebase.classes)
    fullest = np.unique(np.argmax([tile.count_labels(class_count) for tile in tiles], axis=0))
    images = (tiles[index].image.pixels for index in fullest[:_MAX_TILES])
    probability_maps = [
        np.asarray(engine.label_window(i, get_full_window(i), probabilities=True)[2])
        for i in images
    ]

    def compute_retention(window: int) -> float:
        confident_counts, lost = np.ones(class_count), np.zeros(class_count)
        for probabilities in probability_maps:
            predicted = gaussian_filter(
                probabilities, window / 2, truncate=2.5, axes=(1, 2)
            ).argmax(axis=0)
            confident_counts += (probabilities > _CONFIDENT_PROBABILITY).sum(axis=(1, 2))
            lost += [
                np.sum(plane[predicted != k] > _CONFIDENT_PROBABILITY)
                for k, plane in enumerate(probabilities)
            ]
        return float(1 - (lost / confident_counts).max())

    return compute_retention
