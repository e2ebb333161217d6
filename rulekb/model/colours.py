"""Class colours: the declared ones, or else a colour-blind-safe palette."""

import colorsys

from rulekb.model.rulebase import ClassDefinition

FIRING_COLOUR = "#fde725"
"""The overlay colour of pixels where a rule fires."""
UNCERTAINTY_COLOUR = "#ff4fd8"
"""The overlay colour of pixels with the lowest confidence."""

# Okabe and Ito's seven hues, then Paul Tol's "muted" scheme.
_PALETTE = [
    "#e69f00",
    "#56b4e9",
    "#009e73",
    "#f0e442",
    "#0072b2",
    "#d55e00",
    "#cc79a7",
    "#332288",
    "#ddcc77",
    "#882255",
    "#44aa99",
    "#999933",
    "#aa4499",
    "#117733",
    "#88ccee",
    "#cc6677",
]
_HUE_STEP = 0.618034  # The golden ratio spreads any number of hues evenly.


def get_class_colours(classes: tuple[ClassDefinition, ...]) -> tuple[str, ...]:
    """Return one `#rrggbb` colour for each of `classes`."""
    return tuple(c.colour or _get_default_colour(index) for index, c in enumerate(classes))


def _get_default_colour(index: int) -> str:
    if index < len(_PALETTE):
        return _PALETTE[index]
    rgb = colorsys.hls_to_rgb(index * _HUE_STEP % 1, (0.35, 0.55, 0.75)[index % 3], 0.7)
    return "#" + bytes(round(255 * channel) for channel in rgb).hex()
