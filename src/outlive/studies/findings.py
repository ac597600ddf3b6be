"""What a study gives back: something to print, to report and to save."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from outlive.reporting.document import Document, by_key
from outlive.results.result import Result
from outlive.results.table import Block, Caution, plain


@dataclass(frozen=True, eq=False, repr=False)
class Findings(Result):
    """`result` is the main one, which `--save` writes and whose figures head the JSON.

    A terminal shows `printed`, or else the summary of `result`. The JSON also holds `extra`, and
    every table and caution of the `document`. `files` holds what writes each further output.
    """

    document: Document
    result: Result
    printed: Sequence[Block] = ()
    extra: Mapping[str, Any] = field(default_factory=dict)
    files: Mapping[Path, Callable[[Path], Path]] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return self.document.title if self.printed else self.result.title

    def summary(self) -> list[Block]:
        return list(self.printed or self.result.summary())

    def to_dict(self, include_ids: bool = False) -> dict[str, Any]:
        shown, main = self.document.shown(include_ids), self.result.to_dict(include_ids)
        cautions = [item.text for item in shown.items if isinstance(item, Caution)]
        tables = {key: table.flat() for key, table in by_key(shown.tables).items()}
        return main | plain(
            {
                **self.extra,
                "cautions": list(dict.fromkeys([*main["cautions"], *cautions])),
                "tables": tables | main["tables"],
            }
        )
