"""The options of AQ, ITRULE and the two presets. This module imports no array library."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from rulekb.errors import OptionError

TrimMode = Literal["general", "minimal", "specific"]
AmbiguityPolicy = Literal["majority", "positive", "negative", "ignore"]
LefCriterion = Literal["new", "total", "selectors", "negatives"]


@dataclass(frozen=True, slots=True)
class AQOptions:
    """The options of AQ.

    maxstar: the maximum number of complexes in a star.
    lef: the criteria that rank complexes, in order, each with an optional tolerance from 0 to 1,
        as in "new:0.1,selectors". `new` and `total` maximise the covered positives, and
        `selectors` and `negatives` minimise what they name.
    trim: "general" leaves each complex as general as possible, "minimal" shrinks its selectors to
        the covered examples, and "specific" also describes those on every other attribute.
    ambiguous: how an example that occurs in several classes is counted.
    min_t, min_u: complexes with a lower t-weight or u-weight are removed.
    truncate: the fraction of a class's examples that may be left uncovered, by removing the
        complexes of lowest weight.
    noise: the exponent w of the quality Q(w). If it is set, complexes may cover negatives.
    events: the maximum number of training examples per class.
    """

    maxstar: int = 5
    lef: str = "new,selectors"
    trim: TrimMode = "minimal"
    ambiguous: AmbiguityPolicy = "majority"
    min_t: float = 0
    min_u: float = 0
    truncate: float = 0
    noise: float | None = None
    events: int | None = None

    def __post_init__(self) -> None:
        _require_range("maxstar", self.maxstar, 1, 1000)
        _require_range("min_t", self.min_t, 0)
        _require_range("min_u", self.min_u, 0)
        _require_range("truncate", self.truncate, 0, 1)
        _require_range("noise", self.noise, 0, 1)
        _require_range("events", self.events, 1)
        _require_choice("trim", self.trim, get_args(TrimMode))
        _require_choice("ambiguous", self.ambiguous, get_args(AmbiguityPolicy))
        parse_lef(self.lef)


@dataclass(frozen=True, slots=True)
class ItruleOptions:
    """The options of ITRULE.

    clusters: K of the k-means on each numeric attribute. None means the number of classes, and on
        a table at least 4.
    order: the maximum number of selectors in a rule.
    candidates: the number of rules per class that the J-measure search passes to MDL selection.
    """

    clusters: int | None = None
    order: int = 2
    candidates: int = 500

    def __post_init__(self) -> None:
        _require_range("clusters", self.clusters, 2, 255)
        _require_range("order", self.order, 1, 4)
        _require_range("candidates", self.candidates, 1, 1000)


@dataclass(frozen=True, slots=True)
class GreenspanOptions(ItruleOptions):
    """The options of ITRULE on images.

    smooth: the window, in pixels, over which probabilities are averaged and the test for unknown
        votes. 0 disables both.
    """

    candidates: int = 100
    smooth: float = 24

    def __post_init__(self) -> None:
        ItruleOptions.__post_init__(self)  # A dataclass with slots cannot call a bare super().
        _require_range("smooth", self.smooth, 0, 64)


@dataclass(frozen=True, slots=True)
class TextralOptions:
    """The options of TEXTRAL.

    levels: the maximum number of levels, which are the columns of the paper's rule matrix.
    finish: a class gets no further rules once more than this fraction of its training area is
        labelled correctly.
    aq: the options for each level's covers.
    """

    levels: int = 4
    finish: float = 0.9
    aq: AQOptions = field(default_factory=AQOptions)

    def __post_init__(self) -> None:
        _require_range("levels", self.levels, 1, 8)
        _require_range("finish", self.finish, 0, 1)


def parse_lef(text: str) -> list[tuple[str, float]]:
    """Parse `text`, such as "new:0.1,selectors", into (criterion, tolerance) pairs."""
    criteria = []
    for item in text.split(","):
        name, _, tolerance_text = map(str.strip, item.lower().partition(":"))
        _require_choice("a criterion of lef", name, get_args(LefCriterion))
        try:
            tolerance = float(tolerance_text or 0)
        except ValueError:
            raise OptionError(
                f"a tolerance of lef must be a number such as 0.1, not {tolerance_text!r}"
            ) from None
        _require_range("a tolerance of lef", tolerance, 0, 1)
        criteria.append((name, tolerance))
    return criteria


def _require_range(name: str, value: float | None, low: float, high: float | None = None) -> None:
    if value is not None and not (value >= low and (high is None or value <= high)):
        allowed = f"at least {low:g}" if high is None else f"from {low:g} to {high:g}"
        raise OptionError(f"{name} must be {allowed}, not {value:g}")


def _require_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise OptionError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
