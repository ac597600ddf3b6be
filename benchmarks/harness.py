"""Declare a workload. `benchmarks/timing.py` times it, in a temporary folder.

A workload is a function that sets up its input, untimed, and returns the call to time:

    @beside_peers("cox_1k", ratio=1)
    def _():
        data = classical_data(1_000, 20)
        return lambda: ol.cox("Surv(time, event) ~ .", data)

    @growing("outlive cox", usual=1_000)
    def _(n):
        return command("cox", as_csv(classical_data(n, 5)), "Surv(time, event) ~ .")

Paths that use the same fit share it. Here `fitted(n)` returns a fit and its data:

    growing_uses(fitted, 1_000, {"cox residuals": lambda fit, data: fit.residuals()})
"""

import sys
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

import outlive as ol
from benchmarks.timing import Program


@dataclass(frozen=True)
class PeerWorkload:
    name: str
    setup: Callable
    ratio: float
    """How many times as fast as the fastest peer it should be."""


@dataclass(frozen=True)
class Family:
    """Paths whose set-ups, by name, each take what `prepare` made of a size."""

    usual: int
    prepare: Callable
    setups: dict[str, Callable]


BESIDE_PEERS: list[PeerWorkload] = []
GROWING: list[Family] = []


def beside_peers(name, ratio):
    """A workload that the peers run too, under the name that `benchmarks/peers.py` gives it."""
    return lambda setup: BESIDE_PEERS.append(PeerWorkload(name, setup, ratio))


def growing(name, usual):
    """A workload on simulated input, set up at its usual size and at 10 and 100 times that."""
    return lambda setup: GROWING.append(Family(usual, lambda n: n, {name: setup}))


def growing_uses(prepare, usual, uses):
    """A path for each of `uses`, which take the items of `prepare(n)`, made once for each size."""

    def setup(use):
        return lambda given: lambda: use(*map(_unused, given))

    GROWING.append(Family(usual, prepare, {name: setup(use) for name, use in uses.items()}))


def _unused(value):
    """A result caches what it has worked out, so each call gets a shallow copy."""
    return value if isinstance(value, pd.DataFrame | pd.Series) else copy(value)


def plots(*names, **options):
    """Uses that draw the first item with each of these functions of `ol.plot`."""

    def use(name):
        return lambda result, *_: drawn(getattr(ol.plot, name)(result, **options))

    return {f"plot.{name}": use(name) for name in names}


def drawn(axes):
    """Matplotlib does most of its work when a figure is written."""
    from matplotlib import pyplot

    ol.export(axes, "figure.svg")
    pyplot.close("all")


def command(*arguments):
    """A call that runs `outlive`, start-up included."""
    return Program(Path(sys.executable).with_name("outlive"), *arguments)


def as_csv(frame, name="cohort.csv"):
    """Write a command's input."""
    frame.to_csv(name, index=False)
    return name
