"""What a result remembers of the rows behind it: counts, and no patient."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from outlive.data.columns import listed
from outlive.savable import savable


@savable
class Sample:
    """The rows used and dropped. `missing` counts the dropped rows by column."""

    n: int
    n_events: int
    n_dropped: int
    missing: dict[str, int]
    fingerprint: str
    dropped_fingerprint: str = ""

    def counts(self) -> dict[str, Any]:
        """The rows used, their events and the rows dropped, for a headline."""
        return {"n": self.n, "n_events": self.n_events, "n_dropped": self.n_dropped}

    def describe(self) -> str:
        """The counts in a sentence."""
        used = f"{self.n:,} rows used, with {self.n_events:,} events"
        if not self.n_dropped:
            return f"{used}; none dropped."
        columns = listed((f"{name} in {count:,}" for name, count in self.missing.items()), 8)
        return f"{used}; {self.n_dropped:,} dropped for missing values ({columns})."

    def same_rows(self, other: "Sample") -> bool:
        """Whether both hold the same outcomes, and did not get there by dropping other rows."""
        return self.fingerprint == other.fingerprint and (
            self.n_dropped != other.n_dropped
            or self.dropped_fingerprint == other.dropped_fingerprint
        )


def fingerprint(columns: Iterable[NDArray[Any] | None]) -> str:
    """A checksum of rows that ignores their order and cannot be turned back into them."""
    mixed = np.zeros(1, dtype=np.uint64)
    for column in columns:
        if column is not None:
            mixed = mixed ^ (column + 0.0).view(np.uint64)
            for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
                mixed ^= mixed >> np.uint64(31)
                mixed *= np.uint64(multiplier)
    return f"{int((mixed ^ (mixed >> np.uint64(29))).sum()):016x}"
