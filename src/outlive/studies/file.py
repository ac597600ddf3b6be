"""Study files: short TOML whose keys are a study's settings."""

import json
import re
import tomllib
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from outlive.data.atomic import PathLike, protect
from outlive.errors import DataError
from outlive.studies.base import Study
from outlive.studies.run import study_of

DEMOS = ("frailty", "bayes", "joint", "score")


def read_study(path: PathLike, overrides: Mapping[str, Any]) -> tuple[Study, str]:
    """The study in a file, and the call to show in its report. Paths start at the file's folder."""
    file = Path(path)
    try:
        settings = tomllib.loads(file.read_text("utf-8-sig"))
    except OSError as error:
        raise DataError(f"Cannot read the study file '{path}': {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        hint = " Write a Windows path in single quotes, as in 'C:\\data\\cohort.csv'."
        raise DataError(
            f"'{path}' is not a study file in TOML and UTF-8: {error}."
            + hint * any(sign in str(error) for sign in ("Unescaped", "hex value"))
        ) from error
    protect(file)
    if "scheduler" in settings:
        raise DataError(
            f"'{path}' names a scheduler. A study file may come from someone else, so it cannot "
            "say where your data are sent: give --scheduler on the command line."
        )
    kind = settings.pop("study", None)
    try:
        study = study_of(kind, settings | dict(overrides), file.parent)
    except DataError as error:
        raise DataError(f"In '{path}': {error}") from None
    given = [name for name in settings | dict(overrides) if name != "jobs"]
    given = [name for name in given if getattr(study, name) is not None]
    lines = [f"{name} = {_toml(getattr(study, name))}" for name in given]
    return study, "\n".join([f"outlive run {file.name}", "", f'study = "{kind}"', *lines])


def demo_text(name: str) -> str:
    """A demo's study file. A wheel holds a copy of the repository's `examples` folder."""
    packaged = files("outlive") / "examples"
    folder = packaged if packaged.is_dir() else Path(__file__).parents[3] / "examples"
    return (folder / f"{name}.toml").read_text("utf-8")


def _toml(value: Any) -> str:
    """A setting as it would be written, but with paths cut to their names."""
    if isinstance(value, BaseModel):
        value = value.model_dump(exclude_none=True)
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(one)}" for key, one in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, str):
        value = re.sub(r"\s*\n\s*", " ", value)
    text = json.dumps(value.name if isinstance(value, Path) else value, ensure_ascii=False)
    return text.removesuffix(".0")
