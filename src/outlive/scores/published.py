"""The published scores for acute heart failure. They give points alone until calibrated."""

from outlive.scores.definition import PointScore
from outlive.scores.item import Item

_FIBRILLATION = Item(variable="af", op="==", threshold=1, label="Atrial fibrillation")
_ANAEMIA = Item(
    variable="hemoglobin",
    op="<",
    threshold={"male": 130, "female": 120},
    unit="g/L",
    label="Haemoglobin",
)
_ELDERLY = Item(variable="age", op=">", threshold=70, unit="years", label="Age")
_UNSTATED = (
    "The sources do not say whether age is in completed years (here 70.5 scores), or whether "
    "atrial fibrillation is a history or the rhythm on admission."
)

AHEAD = PointScore(
    name="AHEAD",
    items=(
        _FIBRILLATION,
        _ANAEMIA,
        _ELDERLY,
        Item(variable="creatinine", op=">", threshold=130, unit="umol/L", label="Creatinine"),
        Item(variable="diabetes", op="==", threshold=1, label="Diabetes mellitus"),
    ),
    source="Spinar et al., Int J Cardiol 2016;202:21-26",
    notes=(_UNSTATED,),
)

AHEAD_U = PointScore(
    name="AHEAD-U",
    items=(
        *AHEAD.items,
        Item(variable="uric_acid", op=">", threshold=8.6, unit="mg/dL", label="Uric acid"),
    ),
    source="Chen et al., J Am Heart Assoc 2017;6(5):e004297",
    notes=(_UNSTATED,),
)

HANBAH = PointScore(
    name="HANBAH",
    items=(
        _ANAEMIA,
        _ELDERLY,
        Item(variable="sodium", op="<", threshold=135, unit="mmol/L", label="Sodium"),
        Item(
            variable="bun",
            op=">",
            threshold={"male": 26, "female": 28},
            unit="mg/dL",
            label="Blood urea nitrogen",
        ),
        _FIBRILLATION,
        Item(variable="hdl", op="<", threshold=25, unit="mg/dL", label="HDL cholesterol"),
    ),
    source="A statistical predictive model consistent within a 5-year follow-up period for "
    "patients with acute heart failure (HARVEST registry)",
    notes=(
        "The sodium inequality is unconfirmed: the paper's text gives only the cut-off. Here a "
        "sodium of exactly 135 does not score.",
        _UNSTATED,
    ),
)

PUBLISHED = {score.name: score for score in (AHEAD, AHEAD_U, HANBAH)}
