"""Find the rows or regions where a rule fires, or decides the label."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rulekb.errors import RulekbError
from rulekb.files import PathLike, require_distinct_from_inputs
from rulekb.model import Attribute, Rule
from rulekb.model.dependencies import find_input_attributes
from rulekb.model.pixels import Array
from rulekb.model.training import ProgressCallback, ignore_progress
from rulekb.names import resolve_name

if TYPE_CHECKING:
    import polars as pl

    from rulekb.engine.images import ImageEngine
    from rulekb.engine.rows import RowEngine
    from rulekb.io.tables.sources import TableSource
    from rulekb.prediction.image_prediction import ImagePrediction
    from rulekb.prediction.regions import RegionBatch
    from rulekb.prediction.rows import RowBatch
    from rulekb.prediction.stacks import StackPrediction
    from rulekb.regions.components import Region

_MAX_PREVIEW_ROWS = 20


@dataclass(frozen=True)
class RowMatches:
    """The numbers, from 1, of the matching `rows`, among the `searched` rows of a table.

    `total` also counts the matches beyond `top`.
    `preview` holds the first matches. Its columns are `row`, `predicted`, `confidence`,
    the label `without_rule`, and then the `attributes` that the rule tests.
    """

    rule: Rule
    attributes: tuple[Attribute, ...]
    decided: bool
    rows: Array
    searched: int
    preview: pl.DataFrame
    total: int
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `find --json` prints."""
        return {
            "rule": self.rule.name,
            "decided": self.decided,
            "searched": self.searched,
            "rows": self.rows.tolist(),
            "notes": list(self.notes),
        }


class RegionMatches(list[tuple["Region", float]]):
    """The matching regions, each with the fraction of its pixels on which the rule fires.

    `searched` counts all regions of the `image_count` images, and `total` all matches, including
    those beyond `top`. `failed` has the error of each image that could not be searched.
    """

    rule: str
    decided: bool
    searched: int
    total: int
    image_count: int
    failed: tuple[RulekbError, ...]

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `find --json` prints."""
        from rulekb.io.images.region_files import region_to_dict

        return {
            "rule": self.rule,
            "decided": self.decided,
            "searched": self.searched,
            "regions": [region_to_dict(region) | {"fired": fraction} for region, fraction in self],
        }


class _RuleQuery:
    """Matches the samples where the rule called `name`, in any letter case, fires.

    With `decided`, it matches those that the other rules alone would label differently.
    """

    def __init__(self, engine: RowEngine | ImageEngine, name: str, decided: bool) -> None:
        rules = {rule.name: rule for rule in engine.rulebase.all_rules}
        self.rule = rules[resolve_name("rule", name, rules)]
        if self.rule.disabled:
            raise RulekbError(f"the rule {self.rule.name!r} is disabled, so it never fires")
        self._engine, self.compares_labels = engine, decided and not self.rule.regional
        other_rules = engine.rulebase.map_rules(lambda rule: None if rule is self.rule else rule)
        self.ablated_engine: Any = type(engine)(other_rules, engine.match, engine.closed_set)

    def find_matches(self, batch: RowBatch | RegionBatch) -> Array:
        """Return the indices of the matching samples of `batch`."""
        if not self.compares_labels:
            return np.flatnonzero(batch.compute_firing(self.rule))
        # The comparison is between the labels before the region stage.
        engine: Any = self._engine
        labels = batch.classify_with(engine) if engine.rulebase.regions else batch.labels
        return np.flatnonzero(labels != batch.classify_with(self.ablated_engine))

    def measure_page(self, page: ImagePrediction) -> Array:
        """Return (2, regions): the fraction on which the rule fires, and 1 for each match."""
        from rulekb.prediction.regions import RegionBatch

        batch = RegionBatch(page)
        fired = batch.compute_firing(self.rule)
        indices = self.find_matches(batch) if self.compares_labels else np.flatnonzero(fired)
        return np.array([fired, page.regions.build_region_mask(indices + 1)])


def find_regions(
    prediction: ImagePrediction, stack: StackPrediction | None, rule: str, decided: bool
) -> tuple[Array, Array]:
    """Return the numbers of the regions where `rule` fires or, if `decided`, decides the label.

    The second array has the fraction of each of them on which the rule fires. The rule decides
    a region of `stack` if it decides the cross-sections that hold most of the region's voxels.
    """
    query = _RuleQuery(prediction.engine, rule, decided)
    fired, matched = (
        stack.average_sections(query.measure_page) if stack else query.measure_page(prediction)
    )
    indices = np.flatnonzero(matched > (0.5 if query.compares_labels else 0))
    return indices + 1, fired[indices]


def find_rows(
    engine: RowEngine,
    source: TableSource,
    rule: str,
    decided: bool = False,
    output: PathLike | None = None,
    progress: ProgressCallback = ignore_progress,
    top: int | None = None,
) -> RowMatches:
    """Return the rows of `source` where `rule` fires or, if `decided`, decides the label.

    `top` keeps that many rows, from the first. They are also written to the CSV file `output`.
    """
    import polars as pl

    from rulekb.io.tables.output import OutputSchema, open_csv_writer
    from rulekb.prediction.rows import TableDataset, build_predictions

    dataset = TableDataset(engine, source)
    query = _RuleQuery(engine, rule, decided)
    ablated_engine = query.ablated_engine
    attributes = find_input_attributes(engine.rulebase, [query.rule])
    columns = dataset.table.require_columns([attribute.name for attribute in attributes])
    schema = OutputSchema([dataset.table], ["row", "predicted", "confidence", "without_rule"])
    row_numbers, preview, row_count = [np.empty(0, np.int64)], pl.DataFrame(), 0
    total = 0
    with ExitStack() as stack:
        if output is not None:
            require_distinct_from_inputs(output, [source])
            writer = stack.enter_context(open_csv_writer(output, schema.header))
        for batch in dataset.iter_batches(progress):
            indices = query.find_matches(batch)
            matches = batch.select_rows(indices[: None if top is None else max(0, top - total)])
            total += len(indices)
            values, _ = matches.compute_values(ablated_engine.attributes)
            without_rule = build_predictions(ablated_engine, ablated_engine.classify(values))
            result_columns = (
                build_predictions(engine, matches.decisions)
                .to_frame()
                .insert_column(0, pl.Series("row", matches.row_numbers))
                .with_columns(without_rule=without_rule.to_frame()["predicted"])
            )
            if output is not None:
                schema.write_rows(writer, dataset.encoder, matches.cells, result_columns)
            if (remaining := _MAX_PREVIEW_ROWS - len(preview)) > 0:
                cells = [matches.cells[name].head(remaining).alias(f"[{name}]") for name in columns]
                rows = result_columns.head(remaining).hstack(cells)
                preview = pl.concat([preview, rows], how="diagonal")
            row_numbers.append(matches.row_numbers)
            row_count += len(batch.row_numbers)
    notes = (*dataset.notes, *(schema.notes if output is not None else ()))
    numbers = np.concatenate(row_numbers)
    return RowMatches(query.rule, attributes, decided, numbers, row_count, preview, total, notes)
