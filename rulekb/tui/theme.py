"""The dark and light themes.

Correct and incorrect are blue and orange, which colour-blind users can distinguish, and are always
accompanied by a symbol.
"""

from dataclasses import dataclass

from textual.dom import DOMNode
from textual.theme import Theme

DARK_THEME = Theme(
    name="rulekb-dark",
    primary="#56b4e9",
    secondary="#9d8cf2",
    accent="#f2c14e",
    success="#56b4e9",
    warning="#f2c14e",
    error="#ff8f4d",
    foreground="#dde2ec",
    background="#12151c",
    surface="#1a1f2a",
    panel="#262d3c",
    dark=True,
    variables={"footer-background": "#1a1f2a", "footer-key-foreground": "#f2c14e"},
)
LIGHT_THEME = Theme(
    name="rulekb-light",
    primary="#0567a5",
    secondary="#5b45c2",
    accent="#8f5f00",
    success="#0567a5",
    warning="#8f5f00",
    error="#bf4a00",
    foreground="#1e2430",
    background="#fbfaf7",
    surface="#efede7",
    panel="#dfddd5",
    dark=False,
    variables={"footer-background": "#efede7", "footer-key-foreground": "#8f5f00"},
)


@dataclass(frozen=True)
class Palette:
    """The text colours of a theme, as Rich styles."""

    muted: str
    faint: str
    keyword: str
    attribute: str
    number: str
    value: str
    success: str
    error: str


_DARK_PALETTE = Palette(
    muted="#8a94a8",
    faint="#465066",
    keyword="#b9a8ff",
    attribute="#8fcdf3",
    number="#f2c14e",
    value="#7fd8be",
    success="#56b4e9",
    error="#ff8f4d",
)
_LIGHT_PALETTE = Palette(
    muted="#646b78",
    faint="#bdbbb3",
    keyword="#5b45c2",
    attribute="#0567a5",
    number="#8f5f00",
    value="#00745a",
    success="#0567a5",
    error="#bf4a00",
)


def get_palette(node: DOMNode) -> Palette:
    """Return the palette for the current theme of the application that contains `node`."""
    return _DARK_PALETTE if node.app.current_theme.dark else _LIGHT_PALETTE
