"""Image stacks, whose sections give access to their neighbours along the z axis."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace

from rulekb.model.pixels import Array, Pixels, Window


@dataclass(frozen=True, eq=False)
class Stack:
    """A stack of `depth` pages, which `open_page` opens by index.

    `stride` is the number of pages for each section at the spacing of the rules. If only part of
    each page is available, `loaded_area` gives its window and its margin in pixels. `variants`
    caches the stacks that `Section.map_pages` derives from this one.
    """

    open_page: Callable[[int], Pixels]
    depth: int
    stride: float = 1
    loaded_area: tuple[Window, int] | None = None
    _sections: dict[int, "Section"] = field(default_factory=dict, init=False)
    variants: dict[Hashable, "Stack"] = field(default_factory=dict, init=False)

    def get_section(self, z: int) -> "Section":
        """Return the section of page `z`. All threads get the same object."""
        if z not in self._sections:
            self._sections.setdefault(z, Section(self.open_page(z), self, z))
        return self._sections[z]

    def get_page_offset(self, section_offset: int) -> int:
        """Convert `section_offset`, at the spacing of the rules, to the nearest page offset."""
        return int(section_offset * self.stride + (0.5 if section_offset > 0 else -0.5))

    def mirror_index(self, z: int) -> int:
        """Reflect the page index `z` into the stack, as coordinates are at an image's edge."""
        period = max(1, 2 * self.depth - 2)
        return min(z % period, -z % period)


@dataclass(frozen=True, eq=False)
class Section:
    """Page `z` of `stack`. Features computed on it are cached under `cache_key`."""

    source_pixels: Pixels
    stack: Stack
    z: int
    cache_key: object = field(default_factory=object, init=False)

    @property
    def shape(self) -> tuple[int, int]:
        return self.source_pixels.shape

    def read(self, window: Window) -> Array:
        return self.source_pixels.read(window)

    def map_pages(self, key: Hashable, transform: Callable[[Pixels], Pixels]) -> "Section":
        """Return this section in a stack that has `transform` applied to every page.

        Calls with the same `key` share one stack, and so share its cached features.
        """
        stack = self.stack
        variant = replace(stack, open_page=lambda z: transform(stack.get_section(z).source_pixels))
        return stack.variants.setdefault(key, variant).get_section(self.z)

    def get_neighbour(self, section_offset: int) -> "Section":
        """Return the section that is `section_offset` sections away at the rules' spacing."""
        z = self.stack.mirror_index(self.z + self.stack.get_page_offset(section_offset))
        return self if z == self.z else self.stack.get_section(z)
