"""Inference of attributes from a table's columns: their types, and which columns to exclude."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from rulekb.errors import RulekbError
from rulekb.files import PathLike
from rulekb.io.tables.cells import (
    MISSING_CATEGORIES,
    find_date_orders,
    find_decimal_marks,
    is_missing_quantity,
)
from rulekb.io.tables.columns import ColumnParser, RowNumbers, cast_to_text, encode_categories
from rulekb.io.tables.names import (
    MISSING_MARKERS,
    NameIndex,
    canonicalize_name,
    fold_name,
    quote_names,
    sort_naturally,
    strip_name,
)
from rulekb.io.tables.sources import TableSource
from rulekb.io.tables.table import Table, open_table
from rulekb.limits import MAX_CATEGORIES, MAX_GROUPS
from rulekb.model import Attribute, AttributeType
from rulekb.model.intervals import UNSEEN_CODE
from rulekb.model.pixels import Array

_TYPE_SAMPLE_SIZE = 200
_LOW_CARDINALITY = 20

# Patterns of column names that hint at what a column holds.
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key))$|[a-z](Id|ID)$|(?i:^id[\W_])")
_COUNTER_NAME = re.compile(
    r"(^|[\W_])(no|nr|num|number|index|idx|row|serial|record|ref|code|ticket|account|invoice)\W*$"
    r"|^(column \d+|unnamed: \d+|#|case|sample|subject|patient|customer|order)$",
    re.IGNORECASE,
)
_INDEX_NAME = re.compile(r"|Unnamed: 0[.\d]*|__index_level_\d+__|level_0|\.\.\.1")
_CODE_NAME = re.compile(r"zip|post|plz|fips|phone|code|sku|(\b|_)(no|nr|id)\W*$", re.IGNORECASE)
_QUANTITY_NAME = re.compile(r"^.\d*$|year|month|week|day|time|age|hour|step", re.IGNORECASE)


@dataclass(frozen=True)
class ColumnRoles:
    """The caller's declarations about columns. None of these is excluded as an identifier.

    `declared` maps a column to its attribute in an existing rule base.
    """

    include: Collection[str] = ()
    categorical: Collection[str] = ()
    ordered: Mapping[str, Sequence[str]] = field(default_factory=dict)
    declared: Mapping[str, Attribute] = field(default_factory=dict)


class AttributeInference:
    """Infers attributes for the columns of `table`, and collects `notes` on its decisions.

    `row_numbers` locates the rows in error messages, if only some of the table's rows are used.
    """

    def __init__(
        self, table: Table, roles: ColumnRoles, row_numbers: RowNumbers | None = None
    ) -> None:
        self._table, self._row_numbers, self._parser = table, row_numbers, ColumnParser(table)
        metadata, self._declared = table.contents.metadata, roles.declared
        self._ordered = {strip_name(name): levels for name, levels in metadata.ordered.items()}
        self._ordered.update((name, tuple(levels)) for name, levels in roles.ordered.items())
        self._categorical = {*roles.categorical, *self._ordered, *map(strip_name, metadata.nominal)}
        self._included = {*roles.include, *roles.categorical, *self._ordered}
        self._excluded = {strip_name(name): reason for name, reason in metadata.excluded.items()}
        for index, (name, raw_name) in enumerate(zip(table.columns, table.header, strict=True)):
            if _INDEX_NAME.fullmatch(raw_name) and (raw_name or index == 0):
                self._excluded[name] = "is an index"
        self._excluded |= dict.fromkeys(table.prediction_columns, "was written by classify")
        self.notes: list[str] = []

    def infer_columns(self, frame: pl.DataFrame) -> tuple[tuple[Attribute, ...], Array]:
        """Return the attributes of `frame` and their values, of shape (attributes, rows)."""
        attributes: list[Attribute] = []
        values = np.empty((frame.width, frame.height))
        excluded_by_reason: dict[str, list[str]] = defaultdict(list)
        for cells in frame:
            self._table.find_column(cells.name)  # Raises for a duplicate name.
            outcome = self._infer_column(cells, frame.width == 1 or cells.name in self._included)
            if isinstance(outcome, str):
                excluded_by_reason[outcome].append(cells.name)
            else:
                attribute, values[len(attributes)] = outcome
                attributes.append(attribute)
        self.notes += self._parser.notes
        self.notes += [
            f"Left out {quote_names(names)}: {'each' if len(names) > 1 else 'it'} {reason}."
            for reason, names in excluded_by_reason.items()
        ]
        if not attributes:
            message = " ".join(("no column is left to learn from.", *self.notes))
            raise RulekbError(f"{message} Keep a column with `include`.", self._table.name)
        return tuple(attributes), values[: len(attributes)]

    def _infer_column(self, cells: pl.Series, included: bool) -> tuple[Attribute, Array] | str:
        """Return the attribute and its values, or the reason to exclude the column.

        An `included` column is excluded only if it is empty or exceeds `MAX_CATEGORIES`.
        """
        name = cells.name
        if not included and name in self._excluded:
            return self._excluded[name]
        kind = AttributeType.NOMINAL if name in self._categorical else _infer_type(cells)
        if kind is AttributeType.NOMINAL:
            reason = _find_text_exclusion(cast_to_text(cells))
            if reason and (not included or cells.n_unique() > MAX_CATEGORIES):
                return reason
            return self._infer_categorical_column(cells)
        advice = f" (or give `categorical` or `ignore` with {name!r})"
        declared = replace(self._declared.get(name, Attribute(name)), kind=kind)
        values = self._parser.parse_column(cells, declared, self._row_numbers, advice=advice)
        finite = values[np.isfinite(values)]
        if not len(finite):
            return "has no values"
        may_be_identifier = kind is AttributeType.NUMBER and not included
        is_first = name == self._table.columns[0]
        if may_be_identifier and (reason := _find_numeric_exclusion(name, values, is_first)):
            return reason
        # Infinities become the extreme finite values, which also lie beyond every threshold.
        return Attribute(name, kind), values.clip(finite.min(), finite.max())

    def _infer_categorical_column(self, cells: pl.Series) -> tuple[Attribute, Array] | str:
        if levels := self._ordered.get(cells.name):
            attribute = Attribute(cells.name, AttributeType.ORDERED, levels)
        else:
            categories, notes = infer_categories(cells, keep_na=cells.name in self._categorical)
            attribute = Attribute(cells.name, AttributeType.NOMINAL, categories)
            self.notes += notes
        values = encode_categories(cells, NameIndex(attribute.values)).to_numpy()
        if np.isnan(values).all():
            return "has no values"
        if levels and UNSEEN_CODE in values:
            index = int(np.argmax(values == UNSEEN_CODE))
            row_number = index + 1 if self._row_numbers is None else self._row_numbers[index]
            raise RulekbError(
                f"{cells[index]!r} is not among the levels given for {cells.name!r}",
                self._table.name,
                f"row {row_number}",
            )
        return attribute, values


def infer_attributes(source: TableSource) -> tuple[tuple[Attribute, ...], Array, tuple[str, ...]]:
    """Return the attributes of an unlabelled table, their values (attributes, rows), and notes."""
    table = open_table(source)
    inference = AttributeInference(table, ColumnRoles())
    attributes, values = inference.infer_columns(table.read())
    return attributes, values, (*table.notes, *inference.notes)


def _infer_type(cells: pl.Series) -> AttributeType:
    """Decide by the majority of a sample, so that a few invalid cells do not change the type."""
    if cells.dtype != pl.String:
        return AttributeType.NUMBER if cells.dtype.is_numeric() else AttributeType.DATE
    present = cells.filter(~cells.is_in(MISSING_MARKERS))
    sample = present.sample(min(len(present), _TYPE_SAMPLE_SIZE), seed=0).to_list()
    texts = _drop_missing(sample) or _drop_missing(present.unique().sort())[:_TYPE_SAMPLE_SIZE]
    if not texts:
        has_none = any(text.strip().lower() in ("none", "null") for text in sample)
        return AttributeType.NOMINAL if has_none else AttributeType.NUMBER
    distinct = set(texts)
    zero_padded = any(text[0] == "0" and text != "0" for text in distinct)
    if zero_padded and len(set(map(len, distinct))) == 1 and all(map(str.isdigit, distinct)):
        # A few short values such as 007 are codes. Many values such as 00596 are amounts.
        is_code = len(distinct) <= min(_LOW_CARDINALITY / 2, len(texts) / 4) and len(texts[0]) <= 3
        return (
            AttributeType.NOMINAL
            if is_code or _CODE_NAME.search(cells.name)
            else AttributeType.NUMBER
        )
    for kind, find_formats in (
        (AttributeType.NUMBER, find_decimal_marks),
        (AttributeType.DATE, find_date_orders),
    ):
        valid = {text for text in distinct if find_formats(text)}
        invalid_count = sum(text not in valid for text in texts)
        invalid_is_rare = invalid_count <= max(1, len(texts) / 10)
        if 2 * invalid_count < len(texts) and (
            invalid_is_rare or len(valid) > 10 >= len(distinct - valid)
        ):
            return kind
    return AttributeType.NOMINAL


def _drop_missing(cells: Iterable[str]) -> list[str]:
    return [text for text in map(strip_name, cells) if not is_missing_quantity(text)]


def _find_numeric_exclusion(name: str, values: Array, is_first_column: bool) -> str | None:
    """Return the reason to exclude a numeric column as a row counter or an identifier, or None."""
    may_count_rows = (
        is_first_column and len(values) >= _LOW_CARDINALITY and not _QUANTITY_NAME.search(name)
    )
    if may_count_rows and (np.diff(np.sort(values)) == 1).all():
        return "counts the rows"
    if not (_ID_NAME.search(name) or _COUNTER_NAME.search(name)):
        return None
    present = values[~np.isnan(values)]
    distinct_count = len(np.unique(present))
    may_repeat = _ID_NAME.search(name) or name == "index"  # After a join or resampling.
    is_mostly_unique = distinct_count == len(present) or (
        may_repeat and distinct_count > max(_LOW_CARDINALITY, len(present) / 2)
    )
    return "is an identifier" if is_mostly_unique and (present == present.round()).all() else None


def _find_text_exclusion(cells: pl.Series) -> str | None:
    """Return the reason to exclude a text column that has too many distinct values, or None."""
    present = cells.drop_nulls()
    distinct_count, row_count = present.n_unique(), len(present)
    is_mostly_unique = distinct_count == row_count > 3 or distinct_count > max(
        _LOW_CARDINALITY, row_count / 2
    )
    if distinct_count <= MAX_CATEGORIES and not is_mostly_unique:
        return None
    if present.head(1000).str.count_matches(r"\S+").to_numpy().mean() >= 4:
        return "is free text"
    if distinct_count > row_count / 2:
        return "is an identifier"
    return f"has more categories than the limit of {MAX_CATEGORIES:,}"


def infer_categories(cells: pl.Series, keep_na: bool) -> tuple[tuple[str, ...], list[str]]:
    """Return the categories of `cells` in natural order, and notes on merged spellings.

    A category takes its most frequent spelling. `MISSING_CATEGORIES` are dropped unless
    `keep_na` is set, but `NA` is kept among two-letter codes such as `EU`.
    """
    counts: Counter[str] = Counter()
    for text, count in cast_to_text(cells).alias("text").drop_nulls().value_counts().iter_rows():
        counts[strip_name(text)] += count
    texts = counts.keys() - set(MISSING_MARKERS)
    if not keep_na:
        present = texts - MISSING_CATEGORIES
        are_codes = present and all(re.fullmatch("[A-Z]{2}", text) for text in present)
        texts = present | (texts & {"NA"}) if are_codes else present
    spellings_by_key: dict[str, list[str]] = defaultdict(list)
    for text in sorted(texts, key=lambda text: (-counts[text], text)):
        spellings_by_key[_make_merge_key(text)].append(text)
    categories, merges = [], []
    for key, (spelling, *variants) in spellings_by_key.items():
        separate = [text for text in variants if _is_case_sensitive_code(text, spelling, counts)]
        categories += [key if key in ("false", "true") else spelling, *separate]
        merges += [
            f"{quote_names([text])} as {quote_names([spelling])}"
            for text in variants
            if text not in separate
        ]
    note = f"In {cells.name!r}, read {', '.join(merges[:3])}{' and so on' * (len(merges) > 3)}."
    return sort_naturally(categories), [note] if merges else []


def group_rows_by_category(batches: Sequence[pl.Series], file: PathLike | None) -> dict[str, Array]:
    """Return the row indices for each category of a column, with `?` for missing values.

    `batches` are the consecutive pieces of the column, and `file` is for error messages.
    """
    cells = pl.concat(batches)
    if cells.n_unique() > MAX_GROUPS:
        raise RulekbError(
            f"{cells.name!r} has more values than the limit of {MAX_GROUPS} groups", file
        )
    names = infer_categories(cells, keep_na=False)[0]
    codes = encode_categories(cells, NameIndex(names)).fill_nan(len(names)).to_numpy()
    groups = {name: np.flatnonzero(codes == code) for code, name in enumerate((*names, "?"))}
    return {name: indices for name, indices in groups.items() if len(indices)}


def _make_merge_key(text: str) -> str:
    """Like `canonicalize_name`, but keep `1.1` and `1.10`, or `7` and `007`, distinct."""
    folded = fold_name(text).removesuffix(".0")
    return folded if folded.lstrip("+-")[:1].isdigit() else canonicalize_name(text)


def _is_case_sensitive_code(text: str, spelling: str, counts: Counter[str]) -> bool:
    """Return whether `text` is a frequent short code that differs from `spelling` by case.

    The genotypes `AA`, `Aa` and `aa` are an example.
    """
    is_short_variant = len(text) <= 2 and fold_name(text) == fold_name(spelling) != "no"
    return is_short_variant and counts[text] >= max(3, counts[spelling] / 5)
