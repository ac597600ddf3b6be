"""The `outlive` command."""

import atexit
import codecs
import gc
import re
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from pkgutil import iter_modules
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand

from outlive.cli import commands
from outlive.errors import ConvergenceError, DataError

_ASCII = str.maketrans(
    dict(zip("≥≤≠−–×²∞Δχ", [">=", "<=", "!=", "-", "-", "x", "2", "inf", "delta ", "chi"]))
)


class _Command(TyperCommand):
    """Takes `--times 365 730` and `--times 365,730` for `--times 365 --times 730`.

    Words run on too, as in `--baseline weibull spline`, if the command's arguments came first.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        repeatable = {name: one for one in self.params if one.multiple for name in one.opts}
        arguments = sum(one.param_type_name == "argument" for one in self.params)
        words_run_on = not any(word.startswith("-") for word in args[:arguments])
        spread: list[str] = []
        option = None
        for word in args:
            numbers = _are_numbers(word)
            if option and (numbers or (words_run_on and not word.startswith("-"))):
                if spread[-1] == option:
                    spread.pop()
                listed = numbers and _is_list(word, option, str(repeatable[option].metavar))
                for value in word.split(",") if listed else [word]:
                    spread += [option, value]
            else:
                option = word if word in repeatable else None
                spread.append(word)
        return super().parse_args(ctx, spread)


def _is_list(numbers: str, option: str, metavar: str) -> bool:
    """Unless the option is for a list, a comma may be a decimal mark, as in --na -9,0."""
    if metavar.endswith("...") or not re.fullmatch(r"[-+]?\d+,\d+", numbers):
        return True
    if numbers.partition(",")[2].strip("0"):
        raise DataError(
            f"{option} {numbers} could be two values or one. Write {option} "
            f"{numbers.replace(',', ' ')} for two, or {option}={numbers} for one."
        )
    return False


def _are_numbers(word: str) -> bool:
    try:
        return bool([float(part) for part in word.split(",")])
    except ValueError:
        return False


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"outlive {version('outlive')}")
        raise typer.Exit


def _outlive(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Survival prognosis when patients differ in ways no one measured.

    Start with `outlive demo`, or see `outlive COMMAND --help`.
    """


def build() -> typer.Typer:
    """The application, with a command for each module of `commands`."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
    )
    app.callback()(_outlive)
    for module in iter_modules(commands.__path__):
        command = import_module(f"{commands.__name__}.{module.name}").command
        app.command(module.name, cls=_Command, no_args_is_help=module.name != "demo")(command)
    return app


def main(args: Sequence[str] | None = None) -> None:
    """Exit with 0, or 2 for bad input, 1 for a fit that failed, and 130 for Ctrl-C."""
    if args is None:
        # Importing makes many objects that never die: searching them costs a quarter of the time.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
        # Unwinding, as on Ctrl-C, removes a half-written file.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
        codecs.register_error("outlive", _in_ascii)
        for stream in (sys.stdout, sys.stderr):
            if reconfigure := getattr(stream, "reconfigure", None):
                reconfigure(errors="outlive")
    try:
        build()(args, prog_name="outlive")
    except DataError as error:
        _fail(str(error), 2)
    except ConvergenceError as error:
        _fail(str(error), 1)
    except MemoryError:
        _fail("There is not enough memory for this analysis.", 1)


def _in_ascii(error: Any) -> tuple[str, int]:
    """For a stream that cannot encode a sign, where "age ? 55" would lose a cut-off's side."""
    text = error.object[error.start : error.end].translate(_ASCII)
    return text.encode("ascii", "backslashreplace").decode(), error.end


def _fail(message: str, status: int) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(status)
