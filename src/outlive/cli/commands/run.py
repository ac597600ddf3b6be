"""`outlive run`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from outlive.cli.study import carry_out, given, with_shared_options


def _declared(
    file: Annotated[Path, Argument(metavar="STUDY.toml", help="The study file.")],
) -> None:
    """Run the study in a study file.

    Options given here take the place of the file's own settings.
    """


def _run(file: Path, as_json: bool, scheduler: str | None, **values: Any) -> None:
    from outlive.studies.file import read_study

    overrides = given(values)
    # Paths in the file start at its folder, but those typed start here.
    for name in overrides.keys() & {"report", "save"}:
        overrides[name] = overrides[name].absolute()
    if "export" in overrides:
        overrides["export"] = [path.absolute() for path in overrides["export"]]
    if overrides.keys() & {"impute", "complete_cases"}:
        overrides = {"impute": None, "complete_cases": False} | overrides
    carry_out(*read_study(file, overrides), as_json, scheduler)


command = with_shared_options(_declared, _run, without=["context"])
