"""The user's options for reading images."""

import math
import os
from dataclasses import dataclass
from typing import Literal

from rulekb.errors import OptionError, RulekbError
from rulekb.io.images.units import parse_pixel_size

Range = tuple[float, float]
Bands = tuple[int | str, ...] | Literal["grey"]


@dataclass(frozen=True)
class Reading:
    """Options that supply or override what image files state about themselves.

    Attributes:
        range: The two image values that correspond to the ends of the rules' value range.
        bands: The bands to use, by name or by number from 1, or `"grey"` for the luminance of a
            colour image.
        pixel_size: A length such as `"10nm"`, which overrides the size that the files state.
        within: The path of a mask, a shape file or a directory of either. Only the pixels inside
            the mask or shapes are labelled.
    """

    range: Range | None = None
    bands: Bands | None = None
    pixel_size: str | None = None
    within: str | None = None

    def __post_init__(self) -> None:
        if self.range and not -math.inf < self.range[0] < self.range[1] < math.inf:
            raise OptionError(
                f"`range` must be two finite numbers, the lower first, not {self.range!r}"
            )
        if self.pixel_size is not None:
            parse_pixel_size(str(self.pixel_size))
        if self.within is not None:
            if not isinstance(self.within, str | os.PathLike):
                raise OptionError(
                    "`within` must be the path of a mask or a shape file, "
                    f"not a value of type {type(self.within).__name__}"
                )
            if not os.path.exists(self.within):
                raise RulekbError("there is no such file or directory", self.within)
            object.__setattr__(self, "within", os.path.abspath(self.within))


DEFAULT_READ_OPTIONS = Reading()
