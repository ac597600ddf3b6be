"""What the commands that run a study have in common."""

import inspect
import json
import shlex
import sys
from collections.abc import Callable, Collection, Iterable
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from outlive.cli import options

if TYPE_CHECKING:
    from outlive.studies.base import Study

Command = Callable[..., None]


def _shared(
    context: typer.Context,
    report: options.Report = None,
    save: options.Save = None,
    export: options.Export = None,
    as_json: options.Json = False,
    anova: options.Anova = False,
    effect: options.Effect = None,
    time_unit: options.TimeUnit = None,
    include_ids: options.IncludeIds = False,
    smooth_baseline: options.SmoothBaseline = False,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    na: options.Na = None,
    impute: options.Impute = None,
    complete_cases: options.CompleteCases = False,
    seed: options.Seed = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """The options of every study."""


def with_shared_options(
    declared: Command, action: Command, without: Collection[str] = ()
) -> Command:
    """`action` as a command with the help and parameters of `declared`, then the shared ones."""
    own = inspect.signature(declared).parameters.values()
    shared = inspect.signature(_shared).parameters.values()
    parameters = [
        one.replace(kind=one.KEYWORD_ONLY)
        for one in (*own, *shared)
        if one.kind != one.VAR_KEYWORD and one.name not in without
    ]
    action.__doc__ = declared.__doc__
    action.__annotations__ = {one.name: one.annotation for one in parameters}
    action.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return action


def study_command(kind: str, without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Make a command of a signature whose parameters are named after the study's settings.

    The shared options are added, but for those in `without`. An option left as None takes the
    study's default.
    """

    def action(context: typer.Context, as_json: bool, scheduler: Any = None, **values: Any) -> None:
        from outlive.studies.run import study_of

        settings = given(values)
        carry_out(study_of(kind, settings), command_line(context, settings), as_json, scheduler)

    return lambda declared: with_shared_options(declared, action, without)


def given(values: dict[str, Any]) -> dict[str, Any]:
    """The options that were typed. A flag whose default is on counts when it is turned off."""
    flags = ("include_ids", "smooth_baseline", "complete_cases", "anova")
    return {
        name: value
        for name, value in values.items()
        if value not in (None, [], ()) and (value or name not in flags)
    }


def carry_out(study: "Study", call: str, as_json: bool, scheduler: str | None) -> None:
    """Run a study and print it. Only the results go to standard output."""
    from outlive.studies.run import analyse, write_outputs

    written: list[Path] = []
    with redirect_stdout(sys.stderr):
        findings = analyse(study, call, scheduler)
    try:
        written.extend(write_outputs(study, findings))
    finally:  # The results are still shown if a file cannot be written.
        if as_json:
            print(json.dumps(findings.to_dict(study.include_ids), indent=2, allow_nan=False))
        else:
            print(findings.title, *findings.blocks(study.include_ids), sep="\n\n")
        announce(written)


def announce(written: Iterable[Path]) -> None:
    """Say which files were written."""
    sys.stdout.flush()
    for path in written:
        print(f"Wrote {path}", file=sys.stderr)


def command_line(context: typer.Context, settings: dict[str, Any]) -> str:
    """The command as typed, without what belongs to one machine: folders and addresses."""
    words = ["outlive", str(context.info_name)]
    for parameter in context.command.params:
        value = settings.get(parameter.name or "")
        if value is None or value == parameter.default or parameter.name == "jobs":
            continue
        flag = parameter.opts[:1] if parameter.param_type_name == "option" else []
        for one in value if isinstance(value, list | tuple) else [value]:
            if isinstance(one, bool):
                words += flag if one else parameter.secondary_opts[:1]
            elif isinstance(one, Path):
                words += [*flag, one.name]
            else:
                words += [
                    *flag,
                    str(one).removesuffix(".0") if isinstance(one, float) else str(one),
                ]
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    """Double quotes where they will do, as they work in every shell."""
    safe = shlex.quote(word)
    return safe if safe == word or set(word) & set('"$`\\!') else f'"{word}"'
