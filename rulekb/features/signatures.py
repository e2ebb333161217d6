"""The declarations of recipes, spatial steps and families of recipes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, TypeVar

from rulekb.model import ImageSpec, Recipe

if TYPE_CHECKING:
    from rulekb.features.graph import Node

FeatureDict = dict[str, Recipe]
"""Recipes by the names that their attributes would have."""

DEFAULT_COST = 0.2
"""The fraction of its gain that a feature loses on first use, as a penalty for computing time."""
FULL_RESOLUTION_COST = 0.55
"""The same penalty for a feature that is computed at every pixel, not on a downsampled map."""

NodeBuilder = TypeVar("NodeBuilder", bound=Callable[..., "Node"])


@dataclass(frozen=True, slots=True)
class Option:
    """A keyword argument of a recipe or step. It is required if `default` is None.

    An option of the `kind` "band" or "class" names one that the rule file declares, or none if it
    is empty. `radius_per_unit` is the learner's estimate of the radius, in pixels, that each unit
    of the value adds. `format_value` turns a value into text for a description.
    """

    name: str
    kind: Literal["number", "whole", "word", "band", "class"] = "number"
    default: float | str | None = None
    low: float | None = None
    high: float | None = None
    choices: tuple[float | str, ...] = ()
    radius_per_unit: float = 0
    format_value: Callable[[Any], str] | None = None


BAND = Option("band", "band", "", format_value=lambda band: f"{band} " if band else "")
WINDOW = Option("window", low=0, high=64, radius_per_unit=1)


@dataclass(frozen=True, slots=True)
class Signature:
    """The arguments of a recipe or step, and the format strings that describe a call of it.

    A description is `article` and `main_clause`, followed by the optional clauses `detail`
    and `smoothing`. `smoothing` is omitted for a window of 0, and is stated once if both inputs
    of a call end in it. `high` and `low` say what a pixel with a high or low value has.
    `poles` are two adjectives for such pixels. The format strings have these fields:

    - each option by its name, and the same kind of text for each input by its index;
    - `more` and `less`: the `poles` of the first input, or else "high" and "low";
    - `of`: " in" and the description of the first input, if that has no `poles`;
    - `within`: " within" and the `window` option in pixels, unless that is 0.

    `returns_class` marks a recipe whose values are class indices.
    """

    name: str
    main_clause: str
    input_count: int = 0
    options: tuple[Option, ...] = ()
    article: str = ""
    detail: str = ""
    smoothing: str = ""
    high: str = ""
    low: str = ""
    poles: tuple[str, str] | None = None
    reads_previous_level: bool = False
    returns_class: bool = False

    @property
    def description(self) -> str:
        """All clauses as one format string."""
        clauses = f"{self.article} {self.main_clause}".lstrip(), self.detail, self.smoothing
        return ", ".join(filter(None, clauses))

    def resolve_options(self, call: Recipe) -> dict[str, float | str]:
        """Return the options of `call`, with the defaults filled in."""
        defaults = {o.name: o.default for o in self.options if o.default is not None}
        return defaults | dict(call.options)


class PreviousLevel(Protocol):
    """The outcome of the level before the one that declares an attribute."""

    def build_probability_node(self, class_name: str, section_offset: int = 0) -> Node:
        """Return the probability of `class_name`, `section_offset` sections along a stack."""

    def build_label_node(self) -> Node:
        """Return the index of the best class, which is NaN where there is none."""


class RecipeContext(NamedTuple):
    """What a recipe may read besides its inputs and options."""

    spec: ImageSpec
    previous_level: PreviousLevel | None = None


def _list_no_features(*_: object) -> FeatureDict:
    return {}


@dataclass(frozen=True)
class Family:
    """Related recipes, and the candidate features that they provide to the learner.

    Candidates are ordered by the `rank` of their families, and the earlier one wins a tie. Five
    functions list candidates:

    - `structure(spec, band_pairs)`: for a first level that labels every pixel. `band_pairs` are
      the bands that are worth comparing.
    - `texture(spec, window, rotation_invariant)`: positive features whose ratios distinguish
      textures.
    - `context(class_names)`: for later levels.
    - `sections(class_names)`: for later levels on a stack.
    - `exposure(spec)`: wide features by which novelty detection can notice a different exposure.

    `cost` gives the penalty for a call of one of the family's recipes.
    """

    rank: int
    structure: Callable[[ImageSpec, Sequence[tuple[str, str]]], FeatureDict] = _list_no_features
    texture: Callable[[ImageSpec, float, bool], FeatureDict] = _list_no_features
    context: Callable[[Sequence[str]], FeatureDict] = _list_no_features
    sections: Callable[[Sequence[str]], FeatureDict] = _list_no_features
    exposure: Callable[[ImageSpec], FeatureDict] = _list_no_features
    cost: Callable[[Recipe], float] = lambda call: DEFAULT_COST
    recipes: dict[str, tuple[Signature, Callable[..., Node]]] = field(default_factory=dict)

    def declare_recipe(
        self,
        main_clause: str,
        *options: Option,
        input_count: int = 0,
        article: str = "",
        detail: str = "",
        smoothing: str = "",
        high: str = "",
        low: str = "",
        poles: tuple[str, str] | None = None,
        reads_previous_level: bool = False,
        returns_class: bool = False,
    ) -> Callable[[NodeBuilder], NodeBuilder]:
        """Return a decorator that registers `function(context, *inputs, *options)` as a recipe.

        The recipe has the name of the function. The parameters are the fields of `Signature`.
        """

        def register_builder(builder: NodeBuilder) -> NodeBuilder:
            signature = Signature(
                builder.__name__,
                main_clause,
                input_count,
                options,
                article,
                detail,
                smoothing,
                high,
                low,
                poles,
                reads_previous_level,
                returns_class,
            )
            self.recipes[signature.name] = signature, builder
            return builder

        return register_builder


GREY = Recipe.from_call("brightness")
RELATIVE_GREY = Recipe.from_call("relative_brightness")
FINE_RELATIVE_GREY = Recipe.from_call("relative_brightness", cell=1)


def average_recipe(recipe: Recipe, window: float) -> Recipe:
    """Return the mean of `recipe` within `window` pixels, or `recipe` itself for 0."""
    return Recipe.from_call("mean", recipe, window=window) if window else recipe


def append_size(name: str, size: float) -> str:
    """Return an attribute name such as `contrast_8px`, or `name` itself for a `size` of 0."""
    return f"{name}_{size}px" if size else name


def list_averages(name: str, recipe: Recipe, *windows: float) -> FeatureDict:
    """Return `recipe` averaged within each of `windows`, named by `append_size`."""
    return {append_size(name, window): average_recipe(recipe, window) for window in windows}


def list_sizes(
    name: str, recipe_name: str, *inputs: Recipe, **sizes: Sequence[float]
) -> FeatureDict:
    """Return a call for each value of one option, as in `list_sizes("a", "b", window=(4, 8))`."""
    return {
        append_size(name, size): Recipe.from_call(recipe_name, *inputs, **{option: size})
        for option, values in sizes.items()
        for size in values
    }
