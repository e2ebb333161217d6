"""The data of `learn` and `refit`, resolved once into `ImageData` or `TableData`."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from rulekb.api.methods import create_learner
from rulekb.api.training_options import TrainingOptions
from rulekb.errors import OptionError
from rulekb.io.tables.sources import is_table
from rulekb.model import Cost, Match, RuleBase
from rulekb.prediction.inputs import Data, is_image_path, reject_options

if TYPE_CHECKING:
    from rulekb.api.methods import Learner
    from rulekb.io.tables.table import Table
    from rulekb.learners.examples import ClassWeights
    from rulekb.model.pixels import ImageSet
    from rulekb.model.training import Examples

_MAX_COLUMNS_IN_MESSAGE = 12
_COLUMN_LIST_OPTIONS = ("ignore", "include", "categorical")
_COLUMN_MAPPING_OPTIONS = ("ordered", "raises", "lowers")


def resolve_training_data(
    data: Data, options: TrainingOptions, recorded_target: str | None
) -> ImageData | TableData:
    """Decide whether `data` is labelled images or a table.

    A mapping can hold either columns or the images of each class. It is a table if
    `options.target` is set, or if it has the column `recorded_target` of the previous fit.
    """
    if is_image_path(data):
        if options.target is not None:
            raise OptionError(
                "`target` is only for a table; images take class directories or `masks`"
            )
        return ImageData(data)
    table_data = TableData(data)
    if options.target is not None:
        return table_data
    if options.masks is not None:
        recorded_target = None
    if isinstance(data, Mapping):
        is_tabular = recorded_target is not None and table_data.has_column(recorded_target)
    else:
        is_tabular = recorded_target is not None or is_table(data)
    return table_data if is_tabular else ImageData(data)


@dataclass(frozen=True)
class LabelledImages:
    """Images and masks. `notes` say how they were read, and `files` lists all that were read."""

    samples: ImageSet
    notes: tuple[str, ...]
    files: tuple[Any, ...]

    def annotate_rulebase(self, rulebase: RuleBase) -> RuleBase:
        """Return `rulebase` unchanged: rules for images store nothing more about their data."""
        return rulebase


@dataclass(frozen=True)
class LabelledRows:
    """A table's examples. `notes` say how they were read, and `files` contains the table."""

    samples: Examples
    notes: tuple[str, ...]
    files: tuple[Any, ...]

    def annotate_rulebase(self, rulebase: RuleBase) -> RuleBase:
        """Add the examples' costs and column profiles to `rulebase`, which was fitted to them."""
        from rulekb.prediction.drift import add_profiles

        costs = tuple(cost for cost in self.samples.costs if cost.actual in rulebase.class_names)
        return add_profiles(replace(rulebase, costs=costs), self.samples)


@dataclass(frozen=True)
class ImageData:
    """Labelled images that have not been read yet. `TableData` has the same methods."""

    source: Data

    def select_reusable(
        self, recorded: Mapping[str, Any], explicit: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        """Return the `recorded` options, unless they were recorded for a table."""
        return {} if "target" in recorded else recorded

    def create_learner(self, options: TrainingOptions) -> Learner:
        """Return the learner that `options` select. Raises if an option is for a table."""
        reject_options(
            "a table, with `target`",
            weight=options.weight,
            ignore=options.ignore,
            include=options.include,
            categorical=options.categorical,
            ordered=options.ordered,
            class_weight=options.class_weight,
        )
        return create_learner(options.method, options.preset, options.settings, table=False)

    def read_for_learning(
        self, options: TrainingOptions, preserved: RuleBase | None, replace_costs: bool
    ) -> LabelledImages:
        """Read the images. `preserved` has the statements that survive from the previous rules."""
        return self._read_images(options, previous_rulebase=preserved)

    def read_for_refit(
        self, options: TrainingOptions, rulebase: RuleBase, replace_costs: bool
    ) -> LabelledImages:
        """Read the images with the bands, range and classes of `rulebase`."""
        reject_options(
            "a table",
            target=options.target,
            weight=options.weight,
            class_weight=options.class_weight,
        )
        return self._read_images(options, rulebase=rulebase)

    def _read_images(
        self,
        options: TrainingOptions,
        rulebase: RuleBase | None = None,
        previous_rulebase: RuleBase | None = None,
    ) -> LabelledImages:
        from rulekb.io.masks.dataset import read_labelled_images

        dataset = read_labelled_images(
            self.source,
            options.masks,
            options.classes,
            options.zero,
            reading=options.reading,
            rulebase=rulebase,
            previous_rulebase=previous_rulebase,
        )
        return LabelledImages(dataset.images, dataset.messages, dataset.files)


@dataclass(frozen=True)
class TableData:
    """A labelled table that has not been read yet. `ImageData` has the same methods."""

    source: Data

    def has_column(self, name: str) -> bool:
        return self._open_table(name).find_column(name) is not None

    def select_reusable(
        self, recorded: Mapping[str, Any], explicit: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        """Return the `recorded` options that apply to this table.

        Columns are removed if the table lacks them or `explicit` gives them another role. Class
        weights are removed if the target has changed.
        """
        if "target" not in recorded:
            return {} if "target" in explicit else recorded
        reusable = dict(recorded)
        target = explicit.get("target", recorded["target"])
        if target != recorded["target"]:
            reusable.pop("class_weight", None)
        table = self._open_table(target)
        assigned = [explicit.get("target"), explicit.get("weight"), *explicit.get("ordered", ())]
        for option in _COLUMN_LIST_OPTIONS:
            assigned += _list_columns(explicit.get(option, ()))
        # `find_column` returns None for a column that the table lacks.
        excluded = {None, *(table.find_column(name) for name in assigned if name)}

        def is_available(name: str) -> bool:
            return table.find_column(name) not in excluded

        for option in recorded.keys() & _COLUMN_LIST_OPTIONS:
            reusable[option] = tuple(filter(is_available, _list_columns(recorded[option])))
        for option in recorded.keys() & _COLUMN_MAPPING_OPTIONS:
            reusable[option] = {
                name: value for name, value in recorded[option].items() if is_available(name)
            }
        if table.find_column(recorded["target"]) is None:
            del reusable["target"]
        return reusable

    def create_learner(self, options: TrainingOptions) -> Learner:
        """Return the learner that `options` select. Raises if they do not apply to a table."""
        if options.target is None:
            columns = self._open_table(None).columns
            if len(columns) > _MAX_COLUMNS_IN_MESSAGE:
                columns = (*columns[:8], "…", *columns[-3:])
            raise OptionError(
                f"a table needs `target`, the column that holds the class: {', '.join(columns)}"
            )
        options.reject_image_options()
        return create_learner(options.method, options.preset, options.settings, table=True)

    def read_for_learning(
        self, options: TrainingOptions, preserved: RuleBase | None, replace_costs: bool
    ) -> LabelledRows:
        """Read the rows. Columns that `preserved` declares are read as it declares them."""
        from rulekb.io.tables.examples import read_examples

        assert options.target is not None  # `create_learner` has checked it.
        examples, notes = read_examples(
            self.source,
            options.target,
            weight=options.weight,
            ignore=options.ignore,
            include=options.include,
            categorical=options.categorical,
            ordered=options.ordered,
            keep=preserved,
        )
        examples = _weight_classes(
            examples,
            options.class_weight,
            for_covers=options.method == "aq",
            costs=preserved.costs if preserved else (),
            replace_costs=replace_costs,
        )
        return LabelledRows(examples, notes, (self.source,))

    def read_for_refit(
        self, options: TrainingOptions, rulebase: RuleBase, replace_costs: bool
    ) -> LabelledRows:
        """Read the rows with the attributes and classes of `rulebase`."""
        from rulekb.io.tables.examples import read_examples_for_rulebase

        options.reject_image_options()
        examples, notes = read_examples_for_rulebase(
            rulebase, self.source, options.target, weight=options.weight
        )
        examples = _weight_classes(
            examples,
            options.class_weight,
            for_covers=rulebase.match is not Match.EVIDENCE,
            costs=rulebase.costs,
            replace_costs=replace_costs,
        )
        return LabelledRows(examples, notes, (self.source,))

    def _open_table(self, target: str | None) -> Table:
        from rulekb.io.tables.table import open_table

        return open_table(self.source, [target] if target else [])


def _list_columns(names: str | Collection[str]) -> Collection[str]:
    return [names] if isinstance(names, str) else names


def _weight_classes(
    examples: Examples,
    class_weight: ClassWeights,
    for_covers: bool,
    costs: tuple[Cost, ...],
    replace_costs: bool,
) -> Examples:
    """Apply `class_weight` as row weights for covers, and as costs for weighted rules.

    Declared `costs` take precedence over `class_weight`. With `replace_costs`, the costs from
    `class_weight` are added to them, and replace those for the same error.
    """
    from rulekb.learners.examples import apply_class_costs, apply_class_weights

    if for_covers:
        return apply_class_weights(examples, class_weight)
    if replace_costs and isinstance(class_weight, Mapping):
        # A weight of 1 generates no cost that would replace the declared one.
        weighted = {name.casefold() for name in class_weight}
        costs = tuple(c for c in costs if c.called or c.actual.casefold() not in weighted)
    if replace_costs or not costs:
        costs += apply_class_costs(examples, class_weight).costs
    return replace(examples, costs=tuple({(c.actual, c.called): c for c in costs}.values()))
