"""Line wrapping for the printer, and the placement of comments."""

from collections.abc import Iterable, Sequence

from rulekb.model.comments import Comments, InlineComment

LINE_WIDTH = 100


def append_commas(items: Sequence[str]) -> list[str]:
    """Append a comma to each of `items` except the last."""
    return [*(f"{item}," for item in items[:-1]), *items[-1:]]


def wrap_items(prefix: str, items: Iterable[str], indent: int) -> list[str]:
    """Fill lines with `prefix` and `items`. Continuation lines have `indent` spaces.

    The first item always stays on the line of `prefix`.
    """
    lines = [prefix]
    for index, item in enumerate(items):
        if index == 0 or len(lines[-1]) + 1 + len(item) <= LINE_WIDTH:
            lines[-1] += f" {item}"
        else:
            lines.append(" " * indent + item)
    return lines


def wrap_conditions(
    header: str, keyword: str, conditions: Sequence[str], comments: Sequence[InlineComment]
) -> list[str]:
    """Return the line `header`, then `keyword` and `conditions`, with their `comments`."""
    lines, start, ends_in_comment = [header], 0, False
    indent = len(keyword) + 3
    for comment in (*comments, None):
        stop = len(conditions) if comment is None else min(comment.selectors, len(conditions))
        if stop > start:
            prefix = " " * (indent - 1) if start else f"  {keyword}"
            lines += wrap_items(prefix, conditions[start:stop], indent)
            start, ends_in_comment = stop, False
        if comment is None:
            break
        if comment.own_line or ends_in_comment:
            margin = " " * (indent if 0 < start < len(conditions) else 2)
            lines.append(margin + _format_comment(comment.text))
        else:
            lines[-1] += f"  {_format_comment(comment.text)}"
        ends_in_comment = True
    return lines


def add_comments(lines: Sequence[str], comments: Comments) -> list[str]:
    """Return a statement's `lines` with the leading and trailing `comments`."""
    leading = [line for texts in comments.apart for line in ("", *map(_format_comment, texts))]
    leading += [""] * bool(leading) + [*map(_format_comment, comments.above)]
    trailing = "" if comments.after is None else f"  {_format_comment(comments.after)}"
    return [*leading, *lines[:-1], *(line + trailing for line in lines[-1:])]


def join_blocks(blocks: Iterable[Sequence[str]]) -> str:
    """Join `blocks` of lines, with one empty line between them. Empty blocks are skipped."""
    return "\n\n".join(text for block in blocks if (text := "\n".join(block).strip("\n")))


def _format_comment(text: str) -> str:
    """Line breaks in `text` become spaces, so that a comment never turns into a statement."""
    line = " ".join(text.splitlines()) if "\n" in text or "\r" in text else text
    return (line if line.startswith("#") else f"# {line}").rstrip()
