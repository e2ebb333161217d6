"""Plain text for a Python shell and HTML for a notebook, both derived from a Rich renderable."""

from contextvars import ContextVar
from io import StringIO
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

_CONSOLE_WIDTH = 100
_HTML_TEMPLATE = '<pre style="font-family:monospace;line-height:1.2;white-space:pre">{code}</pre>'
_RENDERING_FOR_PYTHON = ContextVar("rendering_for_python", default=False)


def format_hint(command: str, python: str) -> str:
    """Return advice in parentheses: `python` inside `repr` or a notebook, otherwise `command`."""
    return f" ({python if _RENDERING_FOR_PYTHON.get() else command})"


class Displayable:
    """A mixin that derives `repr` and a notebook's HTML from the subclass's `__rich__`."""

    __slots__ = ()

    def __rich__(self) -> "RenderableType":
        raise NotImplementedError

    def __repr__(self) -> str:
        text = self._record_output().export_text()
        return "\n".join(line.rstrip() for line in text.splitlines())

    def _repr_html_(self) -> str:
        return self._record_output().export_html(inline_styles=True, code_format=_HTML_TEMPLATE)

    def _record_output(self) -> "Console":
        from rich.console import Console

        console = Console(
            file=StringIO(),
            record=True,
            width=_CONSOLE_WIDTH,
            force_jupyter=False,
            markup=False,
            emoji=False,
            highlight=False,
        )
        token = _RENDERING_FOR_PYTHON.set(True)
        try:
            console.print(self.__rich__())
        finally:
            _RENDERING_FOR_PYTHON.reset(token)
        return console
