"""The comments that are attached to a statement of a rule file.

The text of a comment excludes a leading `# `. A comment with any other prefix, such as `#---`,
is stored in full.
"""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class InlineComment:
    """A comment inside a rule. `selectors` is the number of conditions that precede it."""

    selectors: int
    text: str
    own_line: bool = False


@dataclass(frozen=True, slots=True)
class Comments:
    """The comments of one statement, by location.

    `above` holds the lines directly above the statement, and `after` is the comment at the end
    of its last line. `apart` holds earlier paragraphs, which an empty line separates from it.
    """

    above: tuple[str, ...] = ()
    after: str | None = None
    inside: tuple[InlineComment, ...] = ()
    apart: tuple[tuple[str, ...], ...] = ()

    @property
    def text(self) -> str:
        """All comments except the `apart` paragraphs, one on each line."""
        after = () if self.after is None else (self.after,)
        return "\n".join((*self.above, *(inline.text for inline in self.inside), *after))


NO_COMMENTS = Comments()
