"""Export of a rule base as rule text, JSON, SQL or ONNX."""

from pathlib import Path

from rulekb.errors import OptionError
from rulekb.files import PathLike, atomic_write
from rulekb.language import format_rulebase
from rulekb.model import Match, RuleBase
from rulekb.prediction.inputs import reject_options

EXPORT_FORMATS = ("rules", "json", "sql", "onnx")


def export_rulebase(
    rulebase: RuleBase,
    format: str | None,
    output: PathLike | None,
    *,
    match: Match | None,
    closed_set: bool,
    table: str | None,
    dialect: str | None,
    probabilities: bool,
) -> bytes:
    """Return `rulebase` in `format`, and write it to `output`. See `KnowledgeBase.export`."""
    format = _resolve_format(format, output)
    if format != "sql":
        reject_options(
            "`format='sql'`",
            closed_set=closed_set,
            table=table,
            dialect=dialect,
            probabilities=probabilities,
        )
    if format in ("rules", "json"):
        reject_options("`format='sql'` or `format='onnx'`", match=match)
    if format == "sql":
        from rulekb.export.sql.query import to_sql
        from rulekb.prediction.rows import choose_unknown_label

        content = to_sql(
            rulebase,
            "data" if table is None else table,
            choose_unknown_label(rulebase.class_names),
            match,
            closed_set,
            dialect or "sqlite",
            probabilities,
        ).encode()
    elif format == "json":
        from rulekb.export.json import to_json

        content = to_json(rulebase).encode()
    elif format == "onnx":
        from rulekb.export.onnx import to_onnx

        content = to_onnx(rulebase, match)
    else:
        content = format_rulebase(rulebase).encode()
    if output is not None:
        with atomic_write(output) as temporary_path:
            temporary_path.write_bytes(content)
    return content


def _resolve_format(format: str | None, output: PathLike | None) -> str:
    """Return `format`, or else the one that the suffix of `output` names. Raise on a conflict."""
    suffix, choices = Path(output or "").suffix.lower()[1:], ", ".join(EXPORT_FORMATS)
    if not format:
        if suffix not in (*EXPORT_FORMATS, "", "txt"):
            message = f"'.{suffix}' is not an export format; the formats are {choices}"
            raise OptionError(f"{message}. Use one as the suffix, or give `format`", output)
        return suffix if suffix in EXPORT_FORMATS else "rules"
    if format not in EXPORT_FORMATS:
        raise OptionError(f"`format` must be one of {choices}, not {format!r}")
    if suffix in EXPORT_FORMATS and suffix != format:
        raise OptionError(f"`format` is {format}, but the suffix says {suffix}; change one", output)
    return format
