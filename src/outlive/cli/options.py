"""Arguments and options that several commands take, each declared once."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from outlive.errors import DataError

_FORMATS = "CSV, TSV, Excel, Parquet, SPSS, Stata or SAS"

DataFile = Annotated[Path, Argument(metavar="FILE", help=f"The cohort: {_FORMATS}.")]
Formula = Annotated[
    str, Argument(metavar="FORMULA", help='Such as "Surv(time, status) ~ age + sex".')
]
Cluster = Annotated[
    str | None, Option("--cluster", metavar="COLUMN", help="The column whose rows share a frailty.")
]
Causes = Annotated[
    list[str] | None,
    Option("--causes", metavar="C...", help="The event column's codes for competing causes."),
]

Sheet = Annotated[str | None, Option("--sheet", metavar="NAME", help="The sheet of an Excel file.")]
Encoding = Annotated[
    str | None, Option("--encoding", metavar="NAME", help="A text file's, if it is misjudged.")
]
Decimal = Annotated[
    str | None, Option("--decimal", metavar="MARK", help="The decimal mark: a point or a comma.")
]
Dates = Annotated[
    str | None,
    Option("--dates", metavar="ORDER", help="How to read 03/04/2020: day-first or month-first."),
]
Na = Annotated[
    list[str] | None,
    Option(
        "--na", metavar="TEXT", help="A code for a missing value, such as -99. May be repeated."
    ),
]
Impute = Annotated[
    int | None,
    Option("--impute", metavar="M", help="Impute missing covariates M times, and pool the fits."),
]
CompleteCases = Annotated[
    bool, Option("--complete-cases", help="Drop incomplete rows, even over a fifth of them.")
]
Anova = Annotated[bool, Option("--anova", help="Test whole terms, such as a factor or a spline.")]
Effect = Annotated[
    list[str] | None,
    Option("--effect", metavar="COLUMN", help="Show this covariate's effect over its range."),
]
Seed = Annotated[
    int | None, Option("--seed", metavar="N", help="The seed of all that is random (default 0).")
]
Jobs = Annotated[
    int | None, Option("--jobs", metavar="N", help="Workers (default 1); -1 uses every core.")
]
Scheduler = Annotated[
    str | None,
    Option("--scheduler", metavar="ADDRESS", help="Send the data and work to this Dask cluster."),
]
Report = Annotated[Path | None, Option("--report", metavar="R.html", help="Write the report.")]
Save = Annotated[
    Path | None, Option("--save", metavar="M.json", help="Save the model, for `outlive predict`.")
]
Export = Annotated[
    list[Path] | None,
    Option(
        "--export",
        metavar="PATH",
        help="Write the tables (.docx, .xlsx, .tex, .md, .csv), the figures (.svg, .pdf, .png), "
        "or a folder with all of them. May be repeated.",
    ),
]
IncludeIds = Annotated[
    bool, Option("--include-ids", help="Let outputs hold patients' and clusters' ids.")
]
SmoothBaseline = Annotated[
    bool,
    Option("--smooth-baseline", help="Save a step baseline smoothed, so the file can be shared."),
]
TimeUnit = Annotated[
    str | None, Option("--time-unit", metavar="TEXT", help="What times are called: days, say.")
]
Json = Annotated[bool, Option("--json", help="Print the results alone, as JSON.")]


def pairs(option: str, words: list[str] | None) -> dict[str, str]:
    """The values of an option that is given as NAME=VALUE."""
    found: dict[str, str] = {}
    for word in words or ():
        name, _, value = (part.strip() for part in word.partition("="))
        if not (name and value):
            raise DataError(f"{option} is '{word}': write it as NAME=VALUE.")
        if found.setdefault(name, value) != value:
            raise DataError(f"{option} is given twice for '{name}'.")
    return found


def codes(words: list[str] | None) -> dict[str, dict[str, str]]:
    """What `--code NAME:CODE=LEVEL` says each variable's codes mean."""
    found: dict[str, dict[str, str]] = {}
    for left, level in pairs("--code", words).items():
        name, _, code = left.rpartition(":")
        if not name:
            raise DataError(f"--code is '{left}={level}': write it as sex:1=male.")
        found.setdefault(name, {})[code] = level
    return found
