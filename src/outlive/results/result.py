"""What every result can do: print itself, show in a notebook, and become JSON."""

from abc import ABC, abstractmethod
from html import escape
from typing import Any, Self

from outlive.results.table import Block, Caution, Table, plain


class Result(ABC):
    """A subclass gives `title` and `summary`; every way of showing it follows from those."""

    @property
    @abstractmethod
    def title(self) -> str:
        """What this is, in a few words."""

    @abstractmethod
    def summary(self) -> list[Block]:
        """Sentences, cautions and tables, in reading order."""

    def headline(self) -> dict[str, Any]:
        """The figures that a program would want by name, for `to_dict`."""
        return {}

    def for_saving(self) -> Self:
        """Itself, with whatever is computed on demand from the rows filled in."""
        return self

    def blocks(self, include_ids: bool = False) -> list[Block]:
        """The summary, without tables of ids unless they are asked for."""
        return [
            block
            for block in self.summary()
            if include_ids or not (isinstance(block, Table) and block.identifying)
        ]

    def to_dict(self, include_ids: bool = False) -> dict[str, Any]:
        """The unrounded results, ready for `json.dumps`."""
        blocks = self.blocks(include_ids)
        return plain(
            {
                "title": self.title,
                **self.headline(),
                "cautions": [block.text for block in blocks if isinstance(block, Caution)],
                "tables": {block.key: block.flat() for block in blocks if isinstance(block, Table)},
            }
        )

    def __repr__(self) -> str:
        return "\n\n".join([self.title, *map(str, self.blocks())])

    def _repr_html_(self) -> str:
        parts = [f"<h4>{escape(self.title)}</h4>"]
        for block in self.blocks():
            if isinstance(block, Table):
                parts.append(f"<p><b>{escape(block.title)}</b></p>")
                parts.append(block.formatted().to_html(index=False, border=0))
                parts.append(f"<p><small>{escape(block.note)}</small></p>")
            else:
                parts.append(f"<p>{escape(str(block))}</p>")
        return "\n".join(parts)
