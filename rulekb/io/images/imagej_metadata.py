"""ImageJ's metadata for TIFF outputs. TIFF itself has no axes and no unit below a centimetre."""

from rulekb.io.images.geometry import RESOLUTION_UNIT_NONE, Geometry
from rulekb.io.images.raster import HyperstackAxes


def build_imagej_fields(geometry: Geometry, axes: HyperstackAxes | None) -> dict[str, object]:
    """Return the fields that record the spacing of `axes`, and the unit of length."""
    fields: dict[str, object] = {
        "spacing": axes and geometry.section_spacing,
        "finterval": axes and geometry.frame_interval,
    }
    if geometry.resolution_unit == RESOLUTION_UNIT_NONE and geometry.pixel_size:
        unit = "micron" if geometry.unit == "µm" else geometry.unit
        fields["unit"] = "".join(char if char.isascii() else f"\\u{ord(char):04X}" for char in unit)
    return {key: value for key, value in fields.items() if value}


def format_imagej_description(geometry: Geometry, axes: HyperstackAxes | None = None) -> str | None:
    """Return the text for a page's ImageDescription tag, or None if there is nothing to record."""
    fields = build_imagej_fields(geometry, axes)
    if axes:
        fields = {
            "images": axes.slices * axes.frames,
            "hyperstack": "true",
            "slices": axes.slices,
            "frames": axes.frames,
            **fields,
        }
    lines = "".join(f"{key}={value}\n" for key, value in fields.items())
    return f"ImageJ=1.11a\n{lines}" if lines else None
