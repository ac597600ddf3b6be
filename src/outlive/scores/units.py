"""Units of measurement: which must be declared, how they convert, and what values they allow."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from outlive.errors import DataError


@dataclass(frozen=True)
class Measurement:
    """`factors` take each unit to the first, in which `plausible` bounds a patient's value."""

    names: tuple[str, ...]
    factors: Mapping[str, float]
    plausible: tuple[float, float]


MEASUREMENTS = (
    Measurement(("age",), {"years": 1, "months": 1 / 12, "days": 1 / 365.25}, (0, 125)),
    Measurement(
        ("hemoglobin", "haemoglobin", "hb", "hgb"),
        {"g/L": 1, "g/dL": 10, "mmol/L": 16.11},
        (25, 260),
    ),
    Measurement(("creatinine", "crea", "creat"), {"umol/L": 1, "mg/dL": 88.4}, (8, 2700)),
    Measurement(
        ("uric_acid", "urate"),
        {"mg/dL": 1, "umol/L": 0.01681237, "mmol/L": 16.81237},
        (0.5, 35),
    ),
    Measurement(("sodium", "sod", "na"), {"mmol/L": 1, "mEq/L": 1}, (90, 200)),
    # A mole of urea is a mole of urea nitrogen, but it weighs 2.14 times as much.
    Measurement(
        ("bun", "urea_nitrogen", "blood_urea_nitrogen"),
        {"mg/dL": 1, "mmol/L": 2.801, "mg/dL urea": 28.01 / 60.06},
        (1, 350),
    ),
    Measurement(("hdl", "hdl_cholesterol"), {"mg/dL": 1, "mmol/L": 38.67}, (3, 200)),
)


def is_laboratory(unit: str | None) -> bool:
    """Whether a unit is a concentration, which laboratories report in more than one way."""
    return unit is not None and re.search(r"/[dmu]?l\b", _key(unit)) is not None


def alternatives(variable: str, unit: str) -> dict[str, float]:
    """The units that a variable may come in, each with the factor that takes it to `unit`."""
    measurement = _measurement(variable, unit)
    if measurement is None:
        return {unit: 1.0}
    own = _factor(measurement.factors, unit) or 1.0
    factors = {name: factor / own for name, factor in measurement.factors.items()}
    return dict(sorted(factors.items(), key=lambda pair: _key(pair[0]) != _key(unit)))


def factor_to(variable: str, unit: str, declared: str) -> float:
    """What a value in the `declared` unit is multiplied by to be in `unit`."""
    known = alternatives(variable, unit)
    factor = _factor(known, declared)
    if factor is None:
        raise DataError(
            f"'{variable}' is declared in '{declared}', which cannot be converted to {unit}: "
            f"give it in {' or '.join(known)}."
        )
    return factor


def is_measurement(name: str) -> bool:
    """Whether a variable is one whose units can be converted."""
    return any(_plain(name) in measurement.names for measurement in MEASUREMENTS)


def is_laboratory_value(name: str) -> bool:
    """Whether a variable is known to be one that laboratories report in units of different size."""
    return any(
        _plain(name) in one.names
        and len({factor for unit, factor in one.factors.items() if is_laboratory(unit)}) > 1
        for one in MEASUREMENTS
    )


def plausible_range(variable: str, unit: str) -> tuple[float, float] | None:
    """The least and greatest believable values in a unit, where they are known."""
    measurement = _measurement(variable, unit)
    if measurement is None:
        return None
    factor = factor_to(variable, next(iter(measurement.factors)), unit)
    low, high = (float(f"{limit / factor:.3g}") for limit in measurement.plausible)
    return low, high


def convert_threshold(threshold: float, factor: float) -> float:
    """A threshold in the data's unit, with rounding error removed so that 130 g/L is 13 g/dL."""
    return threshold if factor == 1 else float(f"{threshold / factor:.12g}")


def check_not_urea(variable: str, column: str, declared: str) -> None:
    """Refuse a column of urea by mass that is about to be read as urea nitrogen."""
    is_urea = "urea" in column.lower() and not re.search("nitrogen|bun", column.lower())
    if is_urea and _key(declared) == "mg/dl" and "mg/dL urea" in alternatives(variable, declared):
        raise DataError(
            f"Column '{column}' looks like urea, which weighs 2.14 times its nitrogen (BUN). "
            "Declare its unit as 'mg/dL urea', or rename the column if it does hold BUN."
        )


def _measurement(variable: str, unit: str) -> Measurement | None:
    for measurement in MEASUREMENTS:
        if _plain(variable) in measurement.names and _factor(measurement.factors, unit):
            return measurement
    return None


def _plain(variable: str) -> str:
    return re.sub(r"\W+", "_", variable.lower()).removeprefix("serum_")


def _factor(factors: Mapping[str, float], unit: str) -> float | None:
    return next((value for name, value in factors.items() if _key(name) == _key(unit)), None)


def _key(unit: str) -> str:
    return " ".join(re.sub("[µμ]", "u", unit).lower().split())
