"""SQL that encodes a cell as the engine does, or fails if `classify` might read it otherwise."""

import math
import string
from collections import defaultdict
from contextlib import suppress

from rulekb.export.sql.dialects import ROW_ALIAS, Dialect
from rulekb.export.sql.expressions import quote_identifier
from rulekb.io.tables.cells import MISSING_CATEGORIES, MISSING_QUANTITIES, encode_category
from rulekb.io.tables.names import MISSING_MARKERS, NameIndex, canonicalize_name, fold_name
from rulekb.model import Attribute, AttributeType
from rulekb.model.intervals import UNSEEN_CODE

_BOOLEAN_SPELLINGS = "false", "true", "no", "yes", "n", "y", "f", "t", "0", "1", "0.0", "1.0"
_SIMPLE_CHARACTERS = string.ascii_lowercase + string.digits + " !#$%&()*+,-./:;<=>?@[]^{|}~"


def build_cell_value(attribute: Attribute, dialect: Dialect) -> str:
    """Build the value of `attribute`: a number, days since 1970, a category index, or NULL."""
    # The name is qualified, because SQLite takes an unknown name in double quotes for a string.
    column = f"{ROW_ALIAS}.{quote_identifier(attribute.name)}"
    text = f"trim(CAST({column} AS TEXT))"
    if attribute.is_categorical:
        branches = _build_category_branches(attribute, column, text, dialect)
    else:
        is_date = attribute.kind is AttributeType.DATE
        noun = "date" if is_date else "number"
        error = dialect.build_error(f"not a {noun} in {attribute.name}: ", text)
        missing = ", ".join(map(dialect.format_string, sorted(MISSING_QUANTITIES)))
        branches = [
            f"WHEN lower({text}) IN ({missing}) THEN NULL",
            dialect.build_date_branches(text, error)
            if is_date
            else dialect.build_number_branches(column, text, error),
        ]
    return "\n    ".join((f"CASE WHEN {column} IS NULL THEN NULL", *branches)) + " END"


def _build_category_branches(
    attribute: Attribute, column: str, text: str, dialect: Dialect
) -> list[str]:
    """Build CASE branches that look up the common spellings of each category.

    Any other cell is an unseen category only if it cannot be a variant spelling, and else an error.
    """
    error = dialect.build_error(f"only classify can read this spelling in {attribute.name}: ", text)
    exact_codes, codes_by_key = _build_lookup_tables(attribute, error)
    padded_codes = {cell: code for cell, code in exact_codes.items() if cell != cell.strip(" ")}
    key = f"replace(lower({text}), '_', ' ')"
    is_numeral = f"ltrim(ltrim({text}, '+-'), '0123456789.,') = ''"
    may_be_variant = (
        f"ltrim({key}, {dialect.format_string(_SIMPLE_CHARACTERS)}) <> '' "
        f"OR {text} LIKE '%  %' OR {text} LIKE '%.' "
        f"OR {is_numeral} AND (ltrim({text}, '0123456789') <> '' OR {text} LIKE '0_%')"
    )
    return [
        *_build_lookup_branches(f"CAST({column} AS TEXT) || ''", padded_codes, dialect),
        *_build_lookup_branches(text, exact_codes, dialect),
        *_build_lookup_branches(key, codes_by_key, dialect),
        f"WHEN {may_be_variant} THEN {error}",
        f"ELSE {UNSEEN_CODE:.0f}",
    ]


def _build_lookup_tables(attribute: Attribute, error: str) -> tuple[dict[str, str], dict[str, str]]:
    """Return the SQL code for each exact spelling, and for each key from `_make_key`.

    A key that several categories share maps to `error`.
    """
    categories = NameIndex(attribute.values)
    spellings = [spelling for name in attribute.values for spelling in _list_spellings(name)]
    spellings += [*_BOOLEAN_SPELLINGS, *MISSING_MARKERS, *sorted(MISSING_CATEGORIES)]
    exact_codes, codes_by_key, candidate_codes = {}, {}, defaultdict(set)
    for spelling in dict.fromkeys(spellings):
        index = encode_category(spelling, categories)
        if index != UNSEEN_CODE or spelling not in _BOOLEAN_SPELLINGS:
            exact_codes[spelling] = "NULL" if math.isnan(index) else f"{index:.0f}"
            candidate_codes[_make_key(spelling)].add(exact_codes[spelling])
    for spelling, code in list(exact_codes.items()):
        if len(candidate_codes[_make_key(spelling)]) > 1:
            codes_by_key[_make_key(spelling)] = error
        elif spelling.isascii() and code != "NULL" and spelling == spelling.strip(" "):
            codes_by_key[_make_key(spelling)] = exact_codes.pop(spelling)
    return exact_codes, codes_by_key


def _build_lookup_branches(value: str, codes: dict[str, str], dialect: Dialect) -> list[str]:
    literals_by_code = defaultdict(list)
    for spelling, code in codes.items():
        literals_by_code[code].append(dialect.format_string(spelling))
    return [
        f"WHEN {value} IN ({', '.join(literals)}) THEN {code}"
        for code, literals in literals_by_code.items()
    ]


def _make_key(name: str) -> str:
    return name.lower().replace("_", " ")


def _list_spellings(name: str) -> list[str]:
    spellings = [name, name.strip(" "), name.upper(), name.lower(), name.title(), fold_name(name)]
    with suppress(ValueError):
        if (number := float(name.replace(",", "."))).is_integer():
            spellings += [str(int(number)), f"{int(number)}.0"]
    canonical = canonicalize_name(name)
    # The canonical form of a numeral is a ratio such as "(1, 2)", which is not a spelling.
    return spellings if canonical.startswith("(") else [*spellings, canonical]
