"""Assignment of each comment in a rule file to a statement."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from rulekb.language.syntax import ParsedText, Tree, get_span
from rulekb.language.tokens import Token
from rulekb.model.comments import NO_COMMENTS, Comments, InlineComment


def attach_comments(parsed_text: ParsedText, text: str) -> Iterator[Comments]:
    """Yield the comments of each statement in `text`, and then those at the end of the file.

    Rules and novelty bounds keep their inner comments in position. In any other statement, inner
    comments move above it.
    """
    statements, tokens = parsed_text.statements, parsed_text.comments
    offsets, next_index = [token.start for token in tokens], 0
    next_starts = [statement.tokens[0].start for statement in statements[1:]] + [len(text)]
    for statement, next_start in zip(statements, next_starts, strict=False):
        start, end = statement.tokens[0].start, statement.tokens[-1].end
        inner_start = bisect_left(offsets, start, next_index)
        inner_stop = bisect_left(offsets, end, next_index)
        has_trailing = (
            inner_stop < len(offsets)
            and offsets[inner_stop] < next_start
            and "\n" not in text[end : offsets[inner_stop]]
        )
        if inner_stop == next_index and not has_trailing:
            yield NO_COMMENTS
            continue
        *apart, above = _split_paragraphs(tokens[next_index:inner_start], text, start)
        inner_tokens = tokens[inner_start:inner_stop]
        inside: tuple[InlineComment, ...] = ()
        if statement.tree and statement.tree.data in ("rule", "envelope"):
            inside = _locate_inline_comments(inner_tokens, statement.tree, text)
        else:
            above += tuple(map(_strip_marker, inner_tokens))
        trailing = _strip_marker(tokens[inner_stop]) if has_trailing else None
        yield Comments(above, trailing, inside, tuple(apart))
        next_index = inner_stop + has_trailing
    paragraphs = _split_paragraphs(tokens[next_index:], text, len(text))
    yield Comments(apart=tuple(filter(None, paragraphs)))


def _strip_marker(comment: Token) -> str:
    """Remove the leading `# `, unless the printer could not restore it."""
    line = comment.text.rstrip()
    is_regular = line == "#" or (line.startswith("# ") and not line.startswith("# #"))
    return line[2:] if is_regular else line


def _split_paragraphs(comments: Sequence[Token], text: str, end: int) -> list[tuple[str, ...]]:
    """Split at empty lines. The last paragraph adjoins the offset `end`, and may be empty."""
    paragraphs: list[list[str]] = [[]]
    for comment, next_start in zip(comments, [*(c.start for c in comments[1:]), end], strict=False):
        paragraphs[-1].append(_strip_marker(comment))
        if text.count("\n", comment.end, next_start) > 1:
            paragraphs.append([])
    return [tuple(paragraph) for paragraph in paragraphs]


def _locate_inline_comments(
    comments: Sequence[Token], node: Tree, text: str
) -> tuple[InlineComment, ...]:
    """Record how many of the conditions in `node` precede each of `comments`."""
    condition_ends = [
        get_span(child)[1]
        for child in node.children
        if (child.type if isinstance(child, Token) else child.data) in ("selector", "group", "TRUE")
    ]
    inline_comments: list[InlineComment] = []
    for comment in comments:
        condition_count = bisect_left(condition_ends, comment.start + 1)
        starts_line = not text[text.rfind("\n", 0, comment.start) + 1 : comment.start].strip()
        follows_comment = bool(inline_comments) and inline_comments[-1].selectors == condition_count
        inline_comments.append(
            InlineComment(condition_count, _strip_marker(comment), starts_line or follows_comment)
        )
    return tuple(inline_comments)
