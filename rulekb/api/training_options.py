"""The keywords of `learn`, `refit` and `cross_validate` that a revision records."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rulekb.api.methods import SETTING_NAMES
from rulekb.errors import OptionError
from rulekb.prediction.inputs import LabelOptions

if TYPE_CHECKING:
    from rulekb.learners.examples import ClassWeights

IMAGE_LABEL_OPTIONS = ("masks", "classes", "zero", "reading")


@dataclass(frozen=True)
class TrainingOptions(LabelOptions):
    """The fields are documented in `rulekb.learn`. A default value means that it was not given.

    A revision records the options under these names and in this order.
    """

    weight: str | None = None
    class_weight: ClassWeights = None
    ignore: Collection[str] = ()
    include: Collection[str] = ()
    categorical: Collection[str] = ()
    ordered: Mapping[str, Sequence[str]] | None = None
    seed: int | None = None
    method: str | None = None
    preset: str | None = None
    max_conditions: int | None = None

    # The settings of the individual methods.
    ambiguous: str | None = None
    candidates: int | None = None
    clusters: int | None = None
    crisp: bool = False
    events: int | None = None
    finish: float | None = None
    lef: str | None = None
    levels: int | None = None
    lowers: Mapping[str, str] | None = None
    maxstar: int | None = None
    min_t: float | None = None
    min_u: float | None = None
    noise: float | None = None
    order: int | None = None
    raises: Mapping[str, str] | None = None
    rotation: bool = False
    smooth: float | None = None
    trim: str | None = None
    truncate: float | None = None

    def __post_init__(self) -> None:
        if self.max_conditions is not None and self.max_conditions < 1:
            raise OptionError(f"`max_conditions` must be at least 1, not {self.max_conditions}")
        if self.seed is not None and self.seed < 0:
            raise OptionError(f"`seed` must be 0 or more, not {self.seed}")

    @property
    def settings(self) -> dict[str, Any]:
        """The settings of the individual methods, by name."""
        return {name: value for name, value in vars(self).items() if name in SETTING_NAMES}
