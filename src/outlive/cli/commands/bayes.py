"""`outlive bayes`."""

from typing import Annotated

from typer import Option

from outlive.cli import options
from outlive.cli.study import study_command


@study_command("bayes", without=["smooth_baseline"])
def command(
    data: options.DataFile,
    formula: options.Formula,
    cluster: options.Cluster = None,
    family: Annotated[
        list[str] | None,
        Option(
            metavar="F",
            help="exponential, weibull, lognormal or loglogistic. May be repeated; "
            "by default, all.",
        ),
    ] = None,
    frailty: Annotated[
        list[str] | None,
        Option(
            metavar="F",
            help="none, gamma (on the hazard) or gaussian (on log time). May be repeated; by "
            "default, none and gamma.",
        ),
    ] = None,
    coef_variance: Annotated[
        float | None,
        Option(
            metavar="V",
            help="The prior variance of the intercept and each coefficient, in the data's own "
            "units. The default is vague whatever the units.",
        ),
    ] = None,
    frailty_prior: Annotated[
        str | None,
        Option(
            metavar="PRIOR",
            help='"pc(U, P)" for P(sd > U) = P, or "gamma(SHAPE, RATE)" on the precision. By '
            'default "pc(1, 0.01)".',
        ),
    ] = None,
    precision_prior: Annotated[
        str | None,
        Option(metavar="PRIOR", help='The same for sigma. By default "gamma(1, 0.001)".'),
    ] = None,
    screen: Annotated[
        bool | None, Option("--screen", help="Keep only the terms that matter when tested alone.")
    ] = None,
    screen_p: Annotated[
        float | None, Option(metavar="P", help="The p-value that --screen asks for; 0.05.")
    ] = None,
) -> None:
    """Fit Bayesian AFT models with and without a frailty, rank them and print the best."""
