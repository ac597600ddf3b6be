"""A report as plain data: sections of sentences, tables and figures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self, TypeVar

from outlive.results.table import Block, Table, as_key

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TIME_AXES = ("Time", "Landmark", "Horizon")


@dataclass(frozen=True)
class Figure:
    """A figure that is drawn only if it is shown: `draw` is given empty axes of `size` inches.

    One that is `identifying` is left out unless ids are asked for.
    """

    title: str
    draw: "Callable[[Axes], object]"
    note: str = ""
    size: tuple[float, float] | None = None
    identifying: bool = False

    @property
    def key(self) -> str:
        """The title as a name for a file."""
        return as_key(self.title)

    def in_unit(self, unit: str) -> Self:
        """With the unit of time on every axis that shows times."""

        def draw(ax: "Axes") -> None:
            canvas = ax.figure
            self.draw(ax)
            for panel in canvas.axes:
                if panel.get_xlabel() in _TIME_AXES:
                    panel.set_xlabel(f"{panel.get_xlabel()} ({unit})")

        return replace(self, draw=draw)


Item = Block | Figure
Titled = TypeVar("Titled", Table, Figure)


@dataclass(frozen=True)
class Section:
    """A heading and what stands under it. One with nothing under it is not shown."""

    title: str
    items: Sequence[Item]


@dataclass(frozen=True)
class Document:
    """`lead` states the main finding; `methods` is a paragraph to paste into a paper."""

    title: str
    sections: Sequence[Section]
    subtitle: str = ""
    lead: str = ""
    methods: str = ""
    call: str = ""

    @property
    def items(self) -> list[Item]:
        """Everything in the sections, in reading order."""
        return [item for section in self.sections for item in section.items]

    @property
    def tables(self) -> list[Table]:
        """The tables, in reading order."""
        return [item for item in self.items if isinstance(item, Table)]

    @property
    def figures(self) -> list[Figure]:
        """The figures, in reading order."""
        return [item for item in self.items if isinstance(item, Figure)]

    def in_unit(self, unit: str) -> Self:
        """Saying, under its title and on its figures, what times are counted in."""

        def timed(item: Item) -> Item:
            return item.in_unit(unit) if isinstance(item, Figure) else item

        sections = [Section(one.title, list(map(timed, one.items))) for one in self.sections]
        subtitle = f"{self.subtitle}\nTimes are in {unit}.".strip()
        return replace(self, sections=sections, subtitle=subtitle)

    def shown(self, include_ids: bool) -> Self:
        """Without empty sections, and without what holds ids unless they are asked for."""

        def allowed(item: Item) -> bool:
            return include_ids or not (isinstance(item, Table | Figure) and item.identifying)

        kept = [Section(one.title, list(filter(allowed, one.items))) for one in self.sections]
        return replace(self, sections=[section for section in kept if section.items])


def by_key(items: Sequence[Titled]) -> dict[str, Titled]:
    """Tables or figures by a name made of the title; a title that comes again gets a number."""
    keyed: dict[str, Titled] = {}
    for item in items:
        stem = item.key[:80] or "untitled"
        names = (stem if place == 1 else f"{stem}_{place}" for place in range(1, len(items) + 1))
        keyed[next(name for name in names if name not in keyed)] = item
    return keyed
