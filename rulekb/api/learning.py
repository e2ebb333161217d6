"""The public functions `learn` and `cross_validate`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from rulekb import store
from rulekb.api.fitting import cross_validate_table, learn_rules
from rulekb.api.keywords import check_keywords
from rulekb.api.knowledge_base import KnowledgeBase
from rulekb.api.methods import resolve_learner_name
from rulekb.api.options import PredictionOptions
from rulekb.api.relearning import (
    PreviousRules,
    get_recorded_options,
    load_authorship,
    merge_learning_options,
)
from rulekb.api.saving import EMPTY_RULEBASE, load_replaced_rules
from rulekb.api.training_data import resolve_training_data
from rulekb.api.training_options import TrainingOptions
from rulekb.errors import OptionError
from rulekb.files import PathLike
from rulekb.io.images.options import DEFAULT_READ_OPTIONS, Reading
from rulekb.learners.authorship import build_authorship_record
from rulekb.model import Match, RuleBase
from rulekb.model.training import ProgressCallback, ignore_progress
from rulekb.prediction.inputs import Data, is_path, parse_match

if TYPE_CHECKING:
    from rulekb.api.results.evaluation import DisplayableEvaluation
    from rulekb.io.masks.legend import LegendSource
    from rulekb.io.masks.mask import ZeroMode
    from rulekb.learners.examples import ClassWeights
    from rulekb.learners.options import AmbiguityPolicy, TrimMode


@check_keywords
def learn(
    data: Data,
    output: PathLike | None = None,
    *,
    masks: Data = None,
    classes: LegendSource | None = None,
    zero: ZeroMode | None = None,
    reading: Reading = DEFAULT_READ_OPTIONS,
    target: str | None = None,
    weight: str | None = None,
    class_weight: ClassWeights = None,
    ignore: Collection[str] = (),
    include: Collection[str] = (),
    categorical: Collection[str] = (),
    ordered: Mapping[str, Sequence[str]] | None = None,
    method: str | None = None,
    preset: str | None = None,
    max_conditions: int | None = None,
    seed: int | None = None,
    rotation: bool = False,
    crisp: bool = False,
    raises: Mapping[str, str] | None = None,
    lowers: Mapping[str, str] | None = None,
    maxstar: int | None = None,
    lef: str | None = None,
    trim: TrimMode | None = None,
    ambiguous: AmbiguityPolicy | None = None,
    min_t: float | None = None,
    min_u: float | None = None,
    truncate: float | None = None,
    noise: float | None = None,
    events: int | None = None,
    levels: int | None = None,
    finish: float | None = None,
    clusters: int | None = None,
    order: int | None = None,
    candidates: int | None = None,
    smooth: float | None = None,
    title: str | None = None,
    keep: KnowledgeBase | None = None,
    fresh: bool = False,
    force: bool = False,
    progress: ProgressCallback = ignore_progress,
    notify: Callable[[str], None] = lambda note: None,
) -> KnowledgeBase:
    """Learn rules from labelled images or from a table, and save them to `output` if it is given.

    The keywords are the options of `rulekb learn`:

    - Images: `masks`, the legend `classes`, the meaning of `zero` in a mask, and `reading`.
    - Tables: the class column `target`, the row weight column `weight`, `class_weight`, and the
      columns to `ignore`, to `include`, or to read as `categorical` or `ordered`.
    - All learners: `method` or `preset`, `max_conditions` over all rules, `seed` and `title`.
    - Boosting: `rotation` for rotation-invariant textures, `crisp` for thresholds without ramps,
      and the monotonicity constraints `raises` and `lowers`, which map a column to a class.
    - AQ: `maxstar` to `events`. TEXTRAL: these, `levels` and `finish`. ITRULE: `clusters` to
      `smooth`. The classes in `rulekb.learners.options` describe them.

    Statements that a user wrote in `keep`, or otherwise in `output`, are preserved. Options that
    are not given take the values recorded there, unless `fresh` is set. `force` replaces an
    `output` that rulekb did not write. `notify` receives each note on the data and the fit as soon
    as it is known; the result's `training.notes` has all of them.
    """
    if output is not None and not is_path(output):
        raise OptionError("`output` must be a path to save to; labels go in masks= or target=")
    options = TrainingOptions(
        masks=masks,
        classes=classes,
        zero=zero,
        reading=reading,
        target=target,
        weight=weight,
        class_weight=class_weight,
        ignore=ignore,
        include=include,
        categorical=categorical,
        ordered=ordered,
        method=method,
        preset=preset,
        max_conditions=max_conditions,
        seed=seed,
        rotation=rotation,
        crisp=crisp,
        raises=raises,
        lowers=lowers,
        maxstar=maxstar,
        lef=lef,
        trim=trim,
        ambiguous=ambiguous,
        min_t=min_t,
        min_u=min_u,
        truncate=truncate,
        noise=noise,
        events=events,
        levels=levels,
        finish=finish,
        clusters=clusters,
        order=order,
        candidates=candidates,
        smooth=smooth,
    )
    while True:  # Repeats if another writer changes `output` during learning.
        replaced = (
            load_replaced_rules(output, [data, masks, classes], force)
            if output is not None
            else None
        )
        previous = _find_previous_rules(keep, replaced, output)
        recorded = previous.source if previous else None
        recorded_target = None if fresh else get_recorded_options(recorded).get("target")
        training_data = resolve_training_data(data, options, recorded_target)
        merged = merge_learning_options(options, previous, training_data, fresh)
        report, source, authorship = learn_rules(
            training_data, merged, previous, output, title, progress, notify
        )
        learned = KnowledgeBase(
            report.rulebase, training=report, source=source, authorship=authorship
        )
        if output is None:
            return learned
        progress("Saving", 1)
        learner_name = resolve_learner_name(merged.options.method, merged.options.preset)
        expects_revision = not (keep or store.is_rule_file(output))
        expected = KnowledgeBase(replaced or EMPTY_RULEBASE) if expects_revision else None
        try:
            learned.save(output, f"Learn with {learner_name}", expected, force=force)
        except store.ConcurrentModificationError:
            notify(f"{output} changed meanwhile, so learning starts again from what it holds now.")
        else:
            return learned


@check_keywords
def cross_validate(
    data: Data,
    target: str | None,
    *,
    folds: int = 5,
    match: str | None = None,
    closed_set: bool = False,
    weight: str | None = None,
    class_weight: ClassWeights = None,
    ignore: Collection[str] = (),
    include: Collection[str] = (),
    categorical: Collection[str] = (),
    ordered: Mapping[str, Sequence[str]] | None = None,
    method: str | None = None,
    max_conditions: int | None = None,
    seed: int = 0,
    crisp: bool = False,
    raises: Mapping[str, str] | None = None,
    lowers: Mapping[str, str] | None = None,
    maxstar: int | None = None,
    lef: str | None = None,
    trim: TrimMode | None = None,
    ambiguous: AmbiguityPolicy | None = None,
    min_t: float | None = None,
    min_u: float | None = None,
    truncate: float | None = None,
    noise: float | None = None,
    events: int | None = None,
    clusters: int | None = None,
    order: int | None = None,
    candidates: int | None = None,
    keep: KnowledgeBase | None = None,
    progress: ProgressCallback = ignore_progress,
) -> DisplayableEvaluation:
    """Learn from the table `data` `folds` times, and label each row with rules learned without it.

    `match` and `closed_set` are as for `KnowledgeBase.evaluate`, and the rest as for `learn`.
    """
    options = TrainingOptions(
        target=target,
        weight=weight,
        class_weight=class_weight,
        ignore=ignore,
        include=include,
        categorical=categorical,
        ordered=ordered,
        method=method,
        max_conditions=max_conditions,
        seed=seed,
        crisp=crisp,
        raises=raises,
        lowers=lowers,
        maxstar=maxstar,
        lef=lef,
        trim=trim,
        ambiguous=ambiguous,
        min_t=min_t,
        min_u=min_u,
        truncate=truncate,
        noise=noise,
        events=events,
        clusters=clusters,
        order=order,
        candidates=candidates,
    )
    prediction = PredictionOptions(parse_match(match), closed_set, progress=progress)
    return cross_validate_table(data, options, _find_previous_rules(keep), folds, prediction)


def _find_previous_rules(
    keep: KnowledgeBase | None, replaced: RuleBase | None = None, output: PathLike | None = None
) -> PreviousRules | None:
    """Return the rules to start from: `keep`, or otherwise the `replaced` contents of `output`."""
    if keep:
        return PreviousRules(keep.rulebase, keep.source, keep.authorship)
    if replaced is None or output is None:
        return None
    if store.is_rule_file(output):
        # A rule file is replaced only if rulekb wrote it, so all of it counts as learned, except
        # strict matching, which no learner chooses.
        learned_match = Match.FLEXIBLE if replaced.match is Match.STRICT else replaced.match
        record = build_authorship_record(replace(replaced, match=learned_match))
        return PreviousRules(replaced, None, record)
    source = store.find_last_source(output)
    return PreviousRules(replaced, source, load_authorship(replaced, output))
