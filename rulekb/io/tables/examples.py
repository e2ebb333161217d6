"""Reading of labelled rows, for learning, refitting and checking rules."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import polars as pl

from rulekb.errors import OptionError, RulekbError
from rulekb.io.tables.columns import cast_to_text, encode_categories
from rulekb.io.tables.encoder import TableEncoder
from rulekb.io.tables.headers import COMMENT_MARKER
from rulekb.io.tables.inference import AttributeInference, ColumnRoles, infer_categories
from rulekb.io.tables.names import MISSING_MARKERS, NameIndex, fold_name, quote_names
from rulekb.io.tables.sources import TableSource
from rulekb.io.tables.table import Table, open_table
from rulekb.limits import MAX_CLASSES
from rulekb.model import Attribute, AttributeType, RuleBase
from rulekb.model.dependencies import find_label_dependencies
from rulekb.model.intervals import UNSEEN_CODE
from rulekb.model.pixels import Array
from rulekb.model.training import Examples
from rulekb.names import pluralize

UNLABELLED = -1

_TYPE_NOUNS = {
    AttributeType.NUMBER: "numbers",
    AttributeType.NOMINAL: "categories",
    AttributeType.ORDERED: "ordered categories",
    AttributeType.DATE: "dates",
}


class ClassColumn:
    """Encodes the target `column` of `table` as indices into `classes`.

    Classes that it encounters are appended to the declared `classes`. With `keep_na`, `NA` is
    a class and not a missing value.
    """

    def __init__(
        self,
        table: Table,
        column: str,
        classes: Sequence[str] = (),
        notes: Sequence[str] = (),
        keep_na: bool = False,
    ) -> None:
        self._table, self.column = table, table.require_columns([column])[0]
        self._keep_na = keep_na or self.column in table.contents.metadata.nominal
        self.classes = self._declared = tuple(classes)
        self._unlabelled_count = 0
        self._notes = list(notes)

    @property
    def notes(self) -> tuple[str, ...]:
        notes = list(self._notes)
        if count := self._unlabelled_count:
            notes.append(f"Skipped {pluralize(count, 'row')} with no value in {self.column!r}.")
        if self._declared and (new_classes := self.classes[len(self._declared) :]):
            notes.append(
                f"{self.column!r} holds {quote_names(new_classes)}, "
                "for which the rules have no class."
            )
        return tuple(notes)

    def encode_labels(self, frame: pl.DataFrame) -> Array:
        """Return each row's index in `classes`, or `UNLABELLED`."""
        cells = frame[self.column]
        if cells.n_unique() > 10 * MAX_CLASSES:
            raise self._make_class_limit_error()
        codes = encode_categories(cells, NameIndex(self.classes)).to_numpy()
        # Without declared classes, a cell such as NA may turn out to be a class.
        is_new = (codes == UNSEEN_CODE) | (np.isnan(codes) & (not self._declared))
        if is_new.any():
            if self._table.contents.free_form:
                is_new &= ~_find_comment_rows(frame, self.column)
            new_classes, notes = infer_categories(cells.filter(is_new), self._keep_na)
            if "NA" in new_classes and not self._keep_na:
                new_classes = self._drop_na_class(new_classes)
            self.classes += new_classes
            self._notes += notes
            if len(self.classes) > MAX_CLASSES:
                raise self._make_class_limit_error()
            codes = encode_categories(cells, NameIndex(self.classes)).to_numpy()
        labels: Array = np.nan_to_num(codes, nan=UNLABELLED).astype(np.int64)
        self._unlabelled_count += int((labels == UNLABELLED).sum())
        return labels

    def require_known_class(self, counts: Array) -> None:
        """Raise if `counts`, the rows of each class, has none at all or of a declared class."""
        if not counts.any():
            raise RulekbError(f"has no row with a class in {self.column!r}", self._table.name)
        if self._declared and not counts[: len(self._declared)].any():
            raise RulekbError(
                f"{self.column!r} holds {quote_names(self.classes[len(self._declared) :])}, "
                f"but the classes are {quote_names(self._declared)}",
                self._table.name,
            )

    def _drop_na_class(self, classes: Sequence[str]) -> tuple[str, ...]:
        """Among codes such as `EU`, `NA` counts as missing only if other columns contain it."""
        other_columns = self._table.sample.drop(self.column)
        if not any((cast_to_text(cells) == "NA").any() for cells in other_columns):
            raise RulekbError(
                f"'NA' in {self.column!r} may be a class or a missing value; leave those cells "
                f"empty, or give `categorical` with {self.column!r}",
                self._table.name,
            )
        return tuple(name for name in classes if name != "NA")

    def _make_class_limit_error(self) -> RulekbError:
        return RulekbError(
            f"{self.column!r} has more distinct values than the limit of {MAX_CLASSES} classes; "
            "the target must hold classes, not measurements or identifiers",
            self._table.name,
        )


def _find_comment_rows(frame: pl.DataFrame, column: str) -> Array:
    """Return a mask of the rows with a unique `column` and a comment marker or a single cell."""
    has_marker = pl.first().str.contains(f"^{COMMENT_MARKER.pattern}").fill_null(False)
    has_one_cell = pl.sum_horizontal(pl.all().str.strip_chars().fill_null("") != "") == 1
    is_unique = frame[column].is_unique()
    mask = is_unique.to_numpy(writable=True)
    mask[mask] = frame.filter(is_unique).select(has_marker | has_one_cell).to_series().to_numpy()
    return mask


def find_class_column(table: Table, rulebase: RuleBase, column: str | None) -> ClassColumn:
    """Return `column`, or else the only non-attribute column that holds the rules' classes."""
    if column is not None:
        return ClassColumn(table, column, rulebase.class_names)
    attributes = NameIndex([attribute.name for attribute in rulebase.attributes])
    classes = NameIndex(rulebase.class_names)
    candidates = [
        cells.name
        for cells in table.sample
        if attributes.find_index(cells.name) is None
        and not cells.name.startswith("predicted")
        and _is_mostly_declared(encode_categories(cells, classes).drop_nans())
    ]
    if len(candidates) != 1:
        detail = f": {quote_names(candidates)} each hold class names" if candidates else ""
        raise OptionError(f"say which column holds the class with `target`{detail}", table.name)
    notes = [f"The classes are in {candidates[0]!r}."]
    return ClassColumn(table, candidates[0], rulebase.class_names, notes)


def _is_mostly_declared(codes: pl.Series) -> bool:
    return 2 * (codes != UNSEEN_CODE).sum() > len(codes)


def read_examples(
    source: TableSource,
    target: str,
    *,
    weight: str | None = None,
    ignore: Collection[str] = (),
    include: Collection[str] = (),
    categorical: Collection[str] = (),
    ordered: Mapping[str, Sequence[str]] | None = None,
    keep: RuleBase | None = None,
) -> tuple[Examples, tuple[str, ...]]:
    """Read `source` with inferred attributes. Returns the examples, and notes on the inference.

    `target` and `weight` name the columns of classes and of row weights. `ignore` drops
    columns and `include` keeps them. `categorical` and `ordered` override the inferred types.
    A column that the rule base `keep` declares is included, and is categorical if declared so.
    """
    ordered = dict(ordered or {})
    for name, levels in ordered.items():
        distinct_levels = set(map(fold_name, levels)) - set(MISSING_MARKERS)
        if len(distinct_levels) != len(levels) or len(levels) < 2:
            raise OptionError(f"the levels of {name!r} must be two or more different names")
    ignore, include, categorical = map(_convert_to_list, (ignore, include, categorical))
    table = open_table(source, [target, *ignore, *include, *categorical, *ordered])
    table.validate_header(target)
    weight = weight or table.contents.metadata.weight
    declared = [
        (column, attribute)
        for attribute in (keep.attributes if keep and not keep.image else ())
        if not attribute.is_derived and (column := table.find_column(attribute.name))
    ]
    roles = ColumnRoles(
        table.require_columns(include) + [column for column, _ in declared],
        table.require_columns(categorical) + [column for column, a in declared if a.is_categorical],
        dict(zip(table.require_columns(list(ordered)), ordered.values(), strict=True)),
        dict(declared),
    )
    labels = ClassColumn(table, target, keep_na=table.find_column(target) in roles.categorical)
    non_attributes = {labels.column, *table.require_columns([*ignore, *filter(None, [weight])])}
    frame, row_numbers, classes, weights = _read_labelled_rows(table, labels, weight)
    if len(np.unique(classes)) < 2:
        message = f"{labels.column!r} holds only the class {labels.classes[classes[0]]!r}"
        raise RulekbError(f"{message}; learning needs at least two", table.name)
    inference = AttributeInference(table, roles, row_numbers)
    attributes, values = inference.infer_columns(frame.drop(non_attributes))
    summary = _format_summary(attributes, frame.height, labels)
    notes = (summary, *table.notes, *labels.notes, *inference.notes)
    return Examples(attributes, values, labels.classes, classes, weights), notes


def read_examples_for_rulebase(
    rulebase: RuleBase, source: TableSource, target: str | None = None, *, weight: str | None = None
) -> tuple[Examples, tuple[str, ...]]:
    """Read `source` with the attributes and classes of `rulebase`. Returns examples and notes.

    Classes that `rulebase` lacks are appended. `target` and `weight` name the columns of
    classes and of row weights.
    """
    table = open_table_for_rulebase(rulebase, source, target)
    encoder = TableEncoder(table, select_available_attributes(rulebase, table))
    labels = find_class_column(table, rulebase, target)
    weight = weight or table.contents.metadata.weight
    frame, row_numbers, classes, weights = _read_labelled_rows(table, labels, weight)
    values = encoder.encode_rows(frame, row_numbers)
    examples = Examples(encoder.attributes, values, labels.classes, classes, weights)
    return examples, (*encoder.notes, *labels.notes)


def open_table_for_rulebase(rulebase: RuleBase, source: TableSource, target: str | None) -> Table:
    """Open `source`, locating its header by `target` and the attributes of `rulebase`."""
    return open_table(source, [*rulebase.attributes_by_name, *filter(None, [target])])


def select_available_attributes(rulebase: RuleBase, table: Table) -> list[Attribute]:
    """Return the input attributes of `rulebase` that can affect a label or are in `table`."""
    required = {attribute.name for attribute in find_label_dependencies(rulebase)}
    inputs = (attribute for attribute in rulebase.attributes if not attribute.is_derived)
    return [a for a in inputs if a.name in required or table.find_column(a.name)]


def _read_labelled_rows(
    table: Table, labels: ClassColumn, weight: str | None
) -> tuple[pl.DataFrame, Array, Array, Array | None]:
    """Return the cells, row numbers, classes and weights of labelled rows of non-zero weight."""
    frame = table.read()
    if not frame.height:
        raise RulekbError("has a header but no rows", table.name)
    classes, weights = labels.encode_labels(frame), None
    is_used = classes != UNLABELLED
    labels.require_known_class(np.bincount(classes[is_used], minlength=len(labels.classes)))
    if weight is not None:
        weights = TableEncoder(table, [Attribute(weight)]).encode_rows(frame)[0]
        if len(invalid := np.flatnonzero(is_used & ~(np.isfinite(weights) & (weights >= 0)))):
            raise RulekbError(
                f"the weight in {weight!r} must be a number, 0 or more",
                table.name,
                f"row {invalid[0] + 1}",
            )
        is_used &= weights > 0
        if not is_used.any():
            raise RulekbError(f"every weight in {weight!r} is 0", table.name)
        weights = weights[is_used]
    frame = frame if is_used.all() else frame.filter(is_used)
    return frame, np.flatnonzero(is_used) + 1, classes[is_used], weights


def _convert_to_list(names: Collection[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _format_summary(attributes: Sequence[Attribute], row_count: int, labels: ClassColumn) -> str:
    kinds = [attribute.kind for attribute in attributes]
    counts = [f"{kinds.count(k)} of {noun}" for k, noun in _TYPE_NOUNS.items() if k in kinds]
    return (
        f"Read {row_count:,} rows, with {len(labels.classes)} classes in {labels.column!r}. "
        f"Columns: {', '.join(counts)}."
    )
