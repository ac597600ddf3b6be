"""`outlive cox`."""

from typing import Annotated

from typer import Option

from outlive.cli import options
from outlive.cli.study import study_command


@study_command("cox")
def command(
    data: options.DataFile,
    formula: options.Formula,
    ties: Annotated[str | None, Option(metavar="RULE", help="efron (default) or breslow.")] = None,
    weights: Annotated[str | None, Option(metavar="COLUMN", help="Case weights.")] = None,
    cluster: Annotated[
        str | None, Option(metavar="COLUMN", help="Make errors robust to rows that share it.")
    ] = None,
    robust: Annotated[
        bool | None, Option("--robust", help="Sandwich errors, even without clusters.")
    ] = None,
    causes: options.Causes = None,
    periods: Annotated[
        list[float] | None, Option(metavar="T...", help="Give hazard ratios by period, cut here.")
    ] = None,
    varying: Annotated[
        list[str] | None,
        Option(metavar="TERM...", help="What may change by period (default: all)."),
    ] = None,
    stepwise: Annotated[
        str | None, Option(metavar="WAY", help="Select terms: forward, backward or both.")
    ] = None,
    criterion: Annotated[
        str | None, Option(metavar="RULE", help="Select by aic (default) or p.")
    ] = None,
    include: Annotated[
        list[str] | None, Option(metavar="TERM...", help="Terms that selection must keep.")
    ] = None,
    ph_transform: Annotated[
        str | None,
        Option(
            metavar="SCALE", help="Of time in the proportionality test: km, rank, identity, log."
        ),
    ] = None,
    allow_infinite: Annotated[
        bool | None, Option("--allow-infinite", help="Keep a term whose coefficient is infinite.")
    ] = None,
) -> None:
    """Cox regression: hazard ratios, the test of proportional hazards, and residuals."""
