"""`outlive km`."""

from typing import Annotated

from typer import Option

from outlive.cli import options
from outlive.cli.study import study_command


@study_command(
    "km", without=["impute", "seed", "jobs", "scheduler", "anova", "effect", "smooth_baseline"]
)
def command(
    data: options.DataFile,
    formula: options.Formula,
    times: Annotated[
        list[float] | None, Option(metavar="T...", help="The times that the table shows.")
    ] = None,
    tau: Annotated[
        float | None, Option(metavar="T", help="Where the restricted mean ends.")
    ] = None,
    conf_type: Annotated[
        str | None, Option(metavar="SCALE", help="Of the intervals: log (default) or log-log.")
    ] = None,
    rho: Annotated[
        float | None, Option(metavar="R", help="0 (default) for the log-rank test, 1 for Peto's.")
    ] = None,
    causes: options.Causes = None,
    describe: Annotated[
        str | None, Option(metavar="TERMS", help='Add a Table 1 of these, such as "age + sex".')
    ] = None,
) -> None:
    """Survival curves by group, with medians, restricted means and the log-rank test."""
