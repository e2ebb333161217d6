"""Learning rules from labelled images: fit to a part, validate on the rest, then fit to all."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from rulekb.errors import RulekbError
from rulekb.features.catalogue import get_section_radius
from rulekb.learners.images.augmentation import build_mosaics
from rulekb.learners.images.crops import TrainingCrop, collect_label_statistics
from rulekb.learners.images.holdout import Validation, set_final_steps, split_holdout
from rulekb.learners.images.levels import (
    TrainingConfig,
    remove_unused_attributes,
    score_validation_levels,
)
from rulekb.learners.images.regions import learn_stage
from rulekb.learners.images.strokes import SampleCache, StrokeLearner
from rulekb.learners.images.structure import StructureLearner
from rulekb.learners.images.textures import TextureLearner
from rulekb.learners.importance import compute_importance
from rulekb.learners.locked import extract_locked_rules
from rulekb.learners.threads import limit_blas_threads
from rulekb.model import Rule, RuleBase
from rulekb.model.pixels import ImageSet
from rulekb.model.training import ProgressCallback, TrainingResult, ignore_progress
from rulekb.tiles import map_parallel

_LEARNER_TYPES: tuple[type[TextureLearner | StructureLearner], ...] = (
    TextureLearner,
    StructureLearner,
)
_SWITCH_LOSS_RATIO = 0.75
"""Samples of one class each suggest textures, and masks fine structure. The other kind of rules
must get below this share of the suggested kind's held-out loss."""


@limit_blas_threads()
def learn_images(
    images: ImageSet,
    *,
    max_conditions: int | None = None,
    seed: int = 0,
    rotation: bool = False,
    crisp: bool = False,
    keep: RuleBase | None = None,
    initial_rules: Sequence[Rule] = (),
    cache: SampleCache | None = None,
    progress: ProgressCallback = ignore_progress,
) -> TrainingResult:
    """Learn rules from labelled `images`, in addition to the locked rules of `keep`.

    With `rotation`, only rotation-invariant attributes are used. When learning from strokes,
    training starts from `initial_rules`, and `cache` keeps attribute values for the next call.
    """
    progress("Reading the images", 0)
    template = RuleBase("Image rules", images.classes, (), image=images.spec)
    locked = extract_locked_rules(keep, template, max_conditions, max_levels=None)
    classes = locked.template.classes
    statistics = collect_label_statistics(
        replace(images, classes=classes), np.random.default_rng(seed)
    )
    if np.count_nonzero(sum(crop.count_labels(len(classes)) for crop in statistics.crops)) < 2:
        raise RulekbError("fewer than two classes have labels on pixels that hold data")
    config = TrainingConfig(locked, statistics, max_conditions, rotation, seed, crisp)

    if statistics.is_scribbles and len(locked.levels) < 2:
        progress("Learning from the strokes and the unpainted pixels", 0.1)
        strokes = StrokeLearner(config, images, {} if cache is None else cache)
        return _learn_from_strokes(strokes, initial_rules, is_interactive=cache is not None)

    progress("Trying textures and fine structure", 0.1)
    training_set, validation_set, unit = split_holdout(
        statistics.crops,
        config.class_count,
        statistics.is_single_class_patches,
        config.create_rng(),
    )
    if statistics.is_single_class_patches and validation_set:
        validation_set = build_mosaics(
            validation_set,
            min(max(4, config.class_count // 3), 8),
            3,
            rotation,
            config.create_rng(1),
        )
        unit = f"mosaics of held-out {unit}"
    else:
        unit = f"held-out {unit}"
    learner, validation = _choose_learner(config, training_set, validation_set)
    uses_textures = isinstance(learner, TextureLearner)

    progress("Trying levels and sizes", 0.35)
    validation = learner.select_size(validation, validation_set)

    progress("Trying rules over regions", 0.5)
    stage = learn_stage(config, validation.rulebase, validation_set)
    config = replace(
        config, reserved=sum(len(rule.leaf_selectors) for rule in stage.rules) if stage else 0
    )

    progress(f"Learning rules for {_describe_rule_type(uses_textures)}", 0.6)
    final_learner = type(learner)(config, statistics.crops, learner)  # type: ignore[arg-type]
    rulebase = final_learner.fit(start=validation.rulebase)

    progress("Learning what is unknown", 0.95)
    rulebase = final_learner.add_novelty_bounds(
        set_final_steps(rulebase, validation.grid, validation.steps)
    )
    return _build_result(
        replace(rulebase, regions=stage),
        validation,
        uses_textures,
        unit if validation_set else None,
        validation_set,
    )


def _learn_from_strokes(
    strokes: StrokeLearner, start: Sequence[Rule], is_interactive: bool
) -> TrainingResult:
    """If `is_interactive`, the attributes' importance is omitted to save time."""
    config = strokes.config
    rulebase, validation, uses_textures = strokes.learn_rules(start)
    if uses_textures:
        with ThreadPoolExecutor(1) as pool:
            trial = pool.submit(
                lambda: TextureLearner(config, strokes.training_crops).fit_and_validate(
                    strokes.validation_crops
                )
            )
            final_learner, texture_validation = (
                TextureLearner(config, config.label_statistics.crops).fit(),
                trial.result(),
            )
        if uses_textures := strokes.accept_texture_rules(
            final_learner, validation.loss > _SWITCH_LOSS_RATIO * texture_validation.loss
        ):
            validation, rulebase = (
                texture_validation,
                set_final_steps(final_learner, texture_validation.grid, texture_validation.steps),
            )
    unit = "held-out strokes" if strokes.validation_crops else None
    rulebase = replace(
        strokes.add_novelty_bounds(rulebase), regions=learn_stage(config, rulebase, ())
    )
    importance_crops = () if is_interactive else strokes.validation_crops
    return _build_result(rulebase, validation, uses_textures, unit, importance_crops)


def _build_result(
    rulebase: RuleBase,
    validation: Validation,
    uses_textures: bool,
    unit: str | None,
    importance_crops: Sequence[TrainingCrop],
) -> TrainingResult:
    rulebase, message = (
        remove_unused_attributes(rulebase),
        _describe_selection(rulebase, validation, uses_textures, unit),
    )
    importance = compute_importance(
        rulebase, score_validation_levels(validation.rulebase, importance_crops)
    )
    return TrainingResult(rulebase, validation.confusion, importance, messages=(message,))


def _choose_learner(
    config: TrainingConfig,
    training_set: Sequence[TrainingCrop],
    validation_set: Sequence[TrainingCrop],
) -> tuple[TextureLearner | StructureLearner, Validation]:
    textures, structure = map_parallel(
        lambda learner_type: learner_type(config, training_set), _LEARNER_TYPES
    )
    texture_validation, structure_validation = map_parallel(
        lambda learner: learner.fit_and_validate(validation_set), [textures, structure]
    )
    if texture_validation.loss < structure_validation.loss * (
        1 / _SWITCH_LOSS_RATIO
        if config.label_statistics.is_single_class_patches
        else _SWITCH_LOSS_RATIO
    ):
        return textures, texture_validation
    return structure, structure_validation


def _describe_rule_type(uses_textures: bool) -> str:
    return "textures" if uses_textures else "fine structure"


def _describe_selection(
    rulebase: RuleBase, validation: Validation, uses_textures: bool, unit: str | None
) -> str:
    grid = "every pixel" if validation.grid == 1 else f"every {validation.grid} pixels"
    depth = f" in {len(rulebase.levels)} levels" if len(rulebase.levels) > 1 else ""
    depth += " that look above and below" * any(map(get_section_radius, rulebase.levels))
    reason = f"as they did best on {unit}" if unit else "with too few labels to hold any out"
    return (
        f"Chose rules for {_describe_rule_type(uses_textures)}, matched at {grid}{depth}, {reason}."
    )
