"""One version of an open rule file: its analysis, and conversion to and from LSP positions."""

from functools import cached_property

from lsprotocol import types
from pygls.workspace import PositionCodec

from rulekb.language import Problem, analyse_text
from rulekb.language.scope import Occurrence, Scope
from rulekb.language.tokens import Token

_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}


class Document:
    """The analysed text `source`.

    Offsets count the characters of `text`, which has normalised line endings and no byte-order
    mark. Positions count the client's code units, which are usually UTF-16.
    """

    def __init__(self, source: str, codec: PositionCodec) -> None:
        self.source, self.count_code_units = source, codec.client_num_units
        self.analysis = analyse_text(source)
        self.scope, self.rulebase = self.analysis.scope, self.analysis.rulebase
        self._report = self.scope.report
        self.text = self._report.text
        self._byte_order_mark = "\ufeff" if source.startswith("\ufeff") else ""

    def offset_to_position(self, offset: int) -> types.Position:
        line = self._report.get_line_number(offset) - 1
        prefix = self.text[self._report.line_starts[line] : offset]
        return types.Position(
            line, self.count_code_units(self._byte_order_mark * (line == 0) + prefix)
        )

    def position_to_offset(self, position: types.Position) -> int:
        if position.line >= len(self._report.lines):
            return len(self.text)
        offset = self._report.line_starts[position.line]
        unit_count = self.count_code_units(self._byte_order_mark * (position.line == 0))
        for character in self._report.lines[position.line]:
            if unit_count >= position.character:
                break
            unit_count += self.count_code_units(character)
            offset += 1
        return offset

    def get_range(self, start: int, end: int) -> types.Range:
        """Convert the offsets `start` and `end` to an LSP range."""
        return types.Range(self.offset_to_position(start), self.offset_to_position(end))

    def get_token_range(self, token: Token) -> types.Range:
        return self.get_range(token.start, token.end)

    def get_scope_at(self, offset: int) -> Scope:
        """Return the region scope if `offset` is in a region statement, and else the file's."""
        scope = self.scope.region_scope
        if scope and any(start <= offset <= end for start, end in scope.region_spans):
            return scope
        return self.scope

    def find_occurrence(self, position: types.Position) -> Occurrence | None:
        """Return the occurrence of a symbol at `position`, if there is one."""
        offset = self.position_to_offset(position)
        occurrences = (o for o in self.scope.occurrences if o.token.start <= offset <= o.token.end)
        return next(occurrences, None)

    @cached_property
    def diagnostics(self) -> list[tuple[Problem, types.Diagnostic]]:
        return [(problem, self._to_diagnostic(problem)) for problem in self.analysis.problems]

    def _to_diagnostic(self, problem: Problem) -> types.Diagnostic:
        start = self._report.line_starts[problem.line - 1] + problem.column - 1
        return types.Diagnostic(
            self.get_range(start, start + problem.length),
            f"{problem.message}\n{problem.fix}",
            _SEVERITIES[problem.severity],
            source="rulekb",
        )
