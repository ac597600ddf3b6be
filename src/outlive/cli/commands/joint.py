"""`outlive joint`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from outlive.cli import options
from outlive.cli.study import study_command


@study_command("joint", without=["smooth_baseline"])
def command(
    data: Annotated[Path, Argument(metavar="FILE", help="A table with a row for each visit.")],
    marker: Annotated[str, Argument(metavar="MARKER", help='Such as "CD4 ~ obstime + drug".')],
    event: Annotated[str, Argument(metavar="EVENT", help='Such as "Surv(Time, death) ~ drug".')],
    subject: Annotated[str, Option("--subject", metavar="COLUMN", help="The subjects' ids.")],
    time: Annotated[str, Option("--time", metavar="COLUMN", help="The time of each reading.")],
    visit_time: Annotated[
        str | None,
        Option(metavar="COLUMN", help="That time on the event's clock, if --time is not."),
    ] = None,
    subjects: Annotated[
        Path | None, Option(metavar="FILE", help="A second table, with a row for each subject.")
    ] = None,
    random: Annotated[
        str | None, Option(metavar="FORMULA", help="Random effects (default: intercept and slope).")
    ] = None,
    association: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="The shared model's link: random_effects (default), value or value+slope.",
        ),
    ] = None,
    baseline: Annotated[
        str | None, Option(metavar="NAME", help="Such as weibull (default), piecewise or spline.")
    ] = None,
    classes: Annotated[
        int | None, Option(metavar="G", help="Fit 1 to G classes (default 4).")
    ] = None,
    class_specific: Annotated[
        str | None,
        Option(metavar="FORMULA", help="What differs by class (default: intercept and time)."),
    ] = None,
    membership: Annotated[
        str | None, Option(metavar="FORMULA", help='Covariates of class membership: "~ drug".')
    ] = None,
    class_hazards: Annotated[
        str | None, Option(metavar="FORM", help="proportional (default) or specific.")
    ] = None,
    starts: Annotated[
        int | None, Option(metavar="N", help="Starts for each number of classes.")
    ] = None,
    causes: options.Causes = None,
    cause: Annotated[
        str | None, Option(metavar="C", help="The cause to predict (default: the first).")
    ] = None,
    landmarks: Annotated[
        list[float] | None,
        Option(metavar="T...", help="When to predict (default: from the events)."),
    ] = None,
    window: Annotated[float | None, Option(metavar="T", help="How far ahead to predict.")] = None,
    folds: Annotated[
        int | None, Option(metavar="K", help="Folds of subjects (default 5); 0 is in-sample.")
    ] = None,
    model: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="What --save writes: latent, shared, or best by mean AUC (default).",
        ),
    ] = None,
) -> None:
    """Joint models of a marker and an event: shared random effects against latent classes."""
