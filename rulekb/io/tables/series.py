"""Parsing of a Polars series of strings in a known format, independently of any table."""

from collections.abc import Callable

import polars as pl

from rulekb.io.tables.cells import NumberFormat, parse_number


def parse_numbers(text: pl.Series, number_format: NumberFormat) -> pl.Series:
    """Parse the strings `text`. The result is NaN for a missing cell, and null if invalid."""
    castable = text
    if number_format.decimal_mark == ",":
        # The "!" makes the cast fail for a cell with a point, which parse_number then reads.
        castable = text.str.replace(".", "!", literal=True).str.replace(",", ".", literal=True)
    values = castable.cast(pl.Float64, strict=False)
    if values.null_count() > text.null_count():
        values = castable.str.strip_chars().cast(pl.Float64, strict=False)
    return parse_remaining(values, text, lambda cell: parse_number(cell, number_format))


def parse_remaining(
    values: pl.Series, text: pl.Series, parse: Callable[[str], float | None]
) -> pl.Series:
    """Fill the nulls in `values` by calling `parse` once for each distinct `text` there."""
    if not values.has_nulls():
        return values
    indices = values.is_null().arg_true()
    remaining = text.gather(indices).fill_null("")
    distinct = remaining.unique()
    parsed = pl.Series([parse(cell) for cell in distinct.to_list()], dtype=pl.Float64)
    replacements = remaining.replace_strict(distinct, parsed, return_dtype=pl.Float64)
    return values.scatter(indices, replacements)
