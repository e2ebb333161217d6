"""Wrap paragraphs, and truncate the longest so that all fit a limited number of lines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

_MAX_WIDTH = 80
_MARGIN_WIDTH = len("100%  ")
_ELLIPSIS = " …"


class Paragraph(NamedTuple):
    """`segments` share a line while they fit.

    If `margin` is not None, the paragraph is indented, and that text is shown to the left of its
    first line. It is truncated once it is more than `extra_lines` longer than the others.
    """

    segments: Sequence[Text]
    margin: str | None = None
    extra_lines: int = 0


@dataclass(frozen=True)
class TruncatedParagraphs:
    """A Rich renderable of at most 80 columns and, unless it is None, `max_lines` lines."""

    paragraphs: Sequence[Paragraph]
    max_lines: int | None

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width = min(_MAX_WIDTH, options.max_width) - len(_ELLIPSIS)
        wrapped = [_wrap_paragraph(paragraph, console, width) for paragraph in self.paragraphs]
        counts = [len(lines) for lines in wrapped]
        while self.max_lines and sum(counts) > self.max_lines and max(counts) > 1:
            # Of paragraphs that are equally long, the last is truncated first.
            multiline = (index for index in reversed(range(len(counts))) if counts[index] > 1)
            counts[max(multiline, key=lambda i: counts[i] - self.paragraphs[i].extra_lines)] -= 1
        for lines, count in zip(wrapped, counts, strict=True):
            if count < len(lines):
                lines[count - 1].append(_ELLIPSIS, "dim")
            yield from lines[:count]


def _wrap_paragraph(paragraph: Paragraph, console: Console, width: int) -> list[Text]:
    width = max(1, width - (0 if paragraph.margin is None else _MARGIN_WIDTH))
    lines, used_width = list[Text](), width
    for segment in paragraph.segments:
        used_width += 2 + segment.cell_len
        if used_width <= width:
            lines[-1] = Text.assemble(lines[-1], "  ", segment)
        else:
            lines, used_width = [*lines, *segment.wrap(console, width)], segment.cell_len
    for line in lines:
        line.rstrip()
    if paragraph.margin is None:
        return lines
    first_margin = f"{paragraph.margin:>{_MARGIN_WIDTH - 2}}  "
    return [
        Text.assemble((" " * _MARGIN_WIDTH if index else first_margin, "bold"), line)
        for index, line in enumerate(lines)
    ]
