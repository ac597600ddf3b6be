"""`outlive score`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from outlive.cli import options
from outlive.cli.study import carry_out, command_line, given, with_shared_options

Words = list[str] | None


def _repeated(flag: str, metavar: str, text: str) -> Any:
    return Option(flag, metavar=metavar, help=f"{text} May be repeated.")


def _declared(
    data: options.DataFile,
    formula: Annotated[
        str | None,
        Argument(
            metavar="FORMULA",
            help='"Surv(time, death) ~ age + sod" builds a score; "Surv(time, death)" judges one.',
        ),
    ] = None,
    horizons: Annotated[
        list[float] | None, Option(metavar="T...", help="When the score should hold.")
    ] = None,
    method: Annotated[
        str | None, Option(metavar="NAME", help="joint (default) or stepwise.")
    ] = None,
    bootstrap: Annotated[
        int | None, Option(metavar="N", help="Repeats of the whole procedure (default 200).")
    ] = None,
    max_variables: Annotated[
        int | None, Option(metavar="N", help="By default 6, and no limit for stepwise.")
    ] = None,
    include: Annotated[Words, _repeated("--include", "COLUMN", "Force a candidate in.")] = None,
    exclude: Annotated[Words, _repeated("--exclude", "COLUMN", "Force a candidate out.")] = None,
    cutoffs: Annotated[
        Words, _repeated("--cutoff", "NAME=VALUE", "Fix one: age=70, hb=male:130,female:120.")
    ] = None,
    by_sex: Annotated[Words, _repeated("--by-sex", "COLUMN", "Cut it for each sex.")] = None,
    by_percentile: Annotated[
        Words, _repeated("--by-percentile", "COLUMN", "Stepwise: its effect is not linear.")
    ] = None,
    sex: Annotated[str | None, Option(metavar="COLUMN", help="The sexes (default sex).")] = None,
    causes: options.Causes = None,
    validation: Annotated[
        Path | None, Option("--validate", metavar="FILE", help="Judge it, frozen, on this cohort.")
    ] = None,
    refit: Annotated[
        bool, Option("--refit", help="Also fit new risks to the cohort that it is judged on.")
    ] = False,
    apply: Annotated[
        Path | None, Option(metavar="SCORE", help="Use AHEAD, AHEAD-U, HANBAH or a saved score.")
    ] = None,
    compare: Annotated[
        list[Path] | None, _repeated("--compare", "SCORE", "A published or saved score to compare.")
    ] = None,
    cox: Annotated[
        Words, _repeated("--cox", "COVARIATES", 'A continuous model to compare: "age + sod".')
    ] = None,
    svm: Annotated[
        str | None, Option(metavar="HOW", help="Add the SVM check: paper or tuned.")
    ] = None,
    units: Annotated[Words, _repeated("--unit", "NAME=UNIT", "Such as bun=mg/dL.")] = None,
    columns: Annotated[Words, _repeated("--column", "NAME=COLUMN", "Such as sodium=sod.")] = None,
    codes: Annotated[Words, _repeated("--code", "NAME:CODE=LEVEL", "Such as sex:1=male.")] = None,
    where: Annotated[
        str | None, Option(metavar="CONDITION", help='Use these rows of FILE: "nodes > 0".')
    ] = None,
    derive: Annotated[
        Words, _repeated("--derive", "NAME=EXPRESSION", "Add a column: ratio=bun/crea.")
    ] = None,
    name: Annotated[str | None, Option(metavar="TEXT", help="The score's name.")] = None,
    labels: Annotated[
        Words, _repeated("--label", "NAME=TEXT", "A variable's name on the card.")
    ] = None,
    event_label: Annotated[
        str | None, Option(metavar="TEXT", help="For the card: death, say.")
    ] = None,
    card: Annotated[
        Path | None, Option(metavar="C.html", help="Write the calculator and printable card.")
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write each patient's points and risks."),
    ] = None,
    keep: Annotated[Words, _repeated("--keep", "COLUMN", "Copy a column to the output.")] = None,
) -> None:
    """Build, validate, apply or compare point scores.

    Research software, not a medical device.
    """


def _run(context: Context, as_json: bool, scheduler: str | None, **values: Any) -> None:
    from outlive.studies.run import study_of

    typed = {name: value for name, value in given(values).items() if value is not False}
    settings = dict(typed)
    for name in typed.keys() & {"units", "columns", "labels", "derive"}:
        settings[name] = options.pairs(f"--{name.removesuffix('s')}", typed[name])
    if "codes" in typed:
        settings["codes"] = options.codes(typed["codes"])
    if "cutoffs" in typed:
        stated = options.pairs("--cutoff", typed["cutoffs"])
        settings["cutoffs"] = {name: _thresholds(text) for name, text in stated.items()}
    carry_out(study_of("score", settings), command_line(context, typed), as_json, scheduler)


def _thresholds(text: str) -> Any:
    """Numbers between commas are several cut-offs; after a sex and a colon, one for each sex."""
    parts = [part.strip().rpartition(":") for part in text.split(",")]
    return {sex: value for sex, _, value in parts} if ":" in text else [part[2] for part in parts]


command = with_shared_options(_declared, _run, without=["anova", "effect", "smooth_baseline"])
