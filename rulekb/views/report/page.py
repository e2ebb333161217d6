"""Assemble the report's HTML file.

Users' text is embedded as JSON, and the script inserts it only as text nodes, never as markup.
"""

import hashlib
import json
from base64 import b64encode
from functools import partial
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template

from rulekb.errors import RulekbError
from rulekb.files import PathLike, atomic_write
from rulekb.io.images.options import DEFAULT_READ_OPTIONS, Reading
from rulekb.model import Match, RuleBase
from rulekb.model.serialization import JsonObject
from rulekb.model.training import ProgressCallback, ignore_progress
from rulekb.views.report.rules import build_rules_content

_SCRIPTS = (
    "state.js",
    "numbers.js",
    "elements.js",
    "charts.js",
    "overview.js",
    "explanation.js",
    "list.js",
    "image_viewer.js",
    "samples.js",
    "selection.js",
    "rules.js",
    "main.js",
)


def write_report(
    rulebase: RuleBase,
    source: PathLike,
    output: PathLike,
    *,
    page: int | None = None,
    target: str | None = None,
    match: Match | None = None,
    closed_set: bool = False,
    reading: Reading = DEFAULT_READ_OPTIONS,
    progress: ProgressCallback = ignore_progress,
) -> tuple[RulekbError, ...]:
    """Classify `source` with `rulebase`, and write the HTML report to `output`.

    `source` is an image or a directory of images, to which `page` and `reading` apply, or a
    table, whose true classes are in the column `target`. It must suit the rule base.

    Returns the error of each image or page that could not be read. The report names those, and
    covers the others.
    """
    if Path(output).suffix.lower() not in (".html", ".htm", ""):
        raise RulekbError("a report is an HTML page, so its name must end in .html", output)
    errors: list[RulekbError] = []
    if rulebase.image:
        from rulekb.prediction.image_prediction import ImagePrediction
        from rulekb.views.report.images import build_image_content

        predict = partial(
            ImagePrediction,
            rulebase,
            match=match,
            closed_set=closed_set,
            reading=reading,
            progress=progress,
        )
        content, errors = build_image_content(rulebase, source, output, page, reading, predict)
    else:
        from rulekb.engine.rows import RowEngine
        from rulekb.views.report.tables import build_table_content

        content = build_table_content(
            RowEngine(rulebase, match, closed_set), source, target, progress
        )
    source_name = Path(source).absolute().name + (f", page {page}" if page and page > 1 else "")
    html = _format_html(
        rulebase.title or "Rules", source_name, content | build_rules_content(rulebase)
    )
    with atomic_write(output) as temporary_path:
        temporary_path.write_bytes(html.encode(errors="backslashreplace"))
    return tuple(errors)


def _format_html(title: str, source_name: str, content: JsonObject) -> str:
    resources = files(__package__)
    script = "\n".join((resources / name).read_text("utf-8") for name in _SCRIPTS)
    data = json.dumps(content, separators=(",", ":"), allow_nan=False, check_circular=False)
    return Template((resources / "report.html").read_text("utf-8")).substitute(
        title=escape(title),
        source=escape(source_name),
        style=(resources / "report.css").read_text("utf-8"),
        content=data.replace("<", "\\u003c"),  # No "</script>" in users' text can end the element.
        script=script,
        digest=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
