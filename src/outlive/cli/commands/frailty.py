"""`outlive frailty`."""

from typing import Annotated

from typer import Option

from outlive.cli import options
from outlive.cli.study import study_command


@study_command("frailty")
def command(
    data: options.DataFile,
    formula: options.Formula,
    cluster: options.Cluster = None,
    baseline: Annotated[
        list[str] | None,
        Option(
            metavar="B",
            help="exponential, weibull, gompertz, lognormal, loglogistic, xgamma, tpxg, piecewise, "
            "spline or semiparametric. May be repeated; by default, all but the last.",
        ),
    ] = None,
    frailty: Annotated[
        list[str] | None,
        Option(
            metavar="F",
            help="none, gamma, inverse_gaussian, positive_stable or lognormal. May be repeated; "
            "by default, all.",
        ),
    ] = None,
    entry: Annotated[
        str | None,
        Option(
            metavar="RULE",
            help="What a start time means: conditional (left truncation) or at_risk (recurrent "
            "events).",
        ),
    ] = None,
    subject: Annotated[
        str | None, Option(metavar="COLUMN", help="The patient, if follow-up is split into rows.")
    ] = None,
    center: Annotated[
        bool, Option(help="Whether the baseline is the average patient's, or for covariates of 0.")
    ] = True,
) -> None:
    """Fit each baseline with each frailty law, rank the models and print the best."""
