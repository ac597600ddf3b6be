"""Model files: versioned JSON that holds no patient and no code."""

import hashlib
import json
from collections.abc import Mapping
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

from outlive.data.atomic import PathLike, check_output, write_text
from outlive.errors import DataError
from outlive.results.fit import Fit
from outlive.results.result import Result
from outlive.savable import SAVABLE
from outlive.workflow.codec import Encoder, decode

FORMAT, FORMAT_VERSION = "outlive model", 1
_LAYERS = ("data", "results", "families", "evaluation", "models", "scores", "workflow")


def save(
    result: Any, path: PathLike, *, include_ids: bool = False, smooth_baseline: bool = False
) -> Path:
    """Write a fit, a score or an estimate as JSON, and return the file's path.

    The file holds what prediction and the summary need, and none of the patients' rows. But a
    Cox model's exact steps can be worked back to some patients' times and covariates.

    Args:
        result: What to save.
        path: Where to write it.
        include_ids: Keep the clusters' ids and frailties, for predictions in known clusters.
        smooth_baseline: Smooth a step baseline over every ten events, for a file that is to be
            shared. Predictions then differ a little from the fit's, and the model says so.
    """
    target = check_output(path)
    if isinstance(result, Result) and hasattr(result, "document"):
        result = vars(result)["result"]  # A study's findings stand for its main result.
    if not isinstance(result, Result) or type(result).__name__ not in SAVABLE:
        raise DataError(
            f"ol.save takes a fit, a score or an estimate, not {type(result).__name__}. "
            "Write tables and figures with ol.export."
        )
    if isinstance(result, Fit) and result.strata_are_ids and not include_ids:
        raise DataError(
            f"The {len(result.design.strata):,} strata hold only a few rows each, so the file "
            "would give their labels with their event times. To save it all the same, give "
            "include_ids=True (--include-ids)."
        )
    if smooth_baseline:
        from outlive.workflow.smoothing import smoothed

        result = smoothed(result)
    encoder = Encoder(include_ids)
    model = encoder(result)
    content = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": f"outlive {version('outlive')}",
        "title": result.title,
        "sha256": _checksum(_canonical(model)),
        "classes": encoder.classes,
        "model": model,
    }
    lines = (f' "{key}": {json.dumps(part, allow_nan=False)}' for key, part in content.items())
    return write_text(target, "{\n" + ",\n".join(lines) + "\n}\n")


def load(path: PathLike) -> Any:
    """The result in a file that `save` wrote. Opening a file runs nothing that is in it.

    Raises:
        DataError: The file is no model, is damaged, or was written by a newer outlive.
    """
    content = _content(path)
    try:
        text = _canonical(content["model"])
        if _checksum(text) != content["sha256"]:
            raise ValueError("its contents do not match its checksum")
        if unknown := _import_classes(content["classes"]):
            raise DataError(
                f"it holds a {unknown[0]}, which outlive {version('outlive')} does not know; "
                "a newer release may"
            )
        result = json.loads(text, object_hook=decode)
        if not isinstance(result, Result):
            raise ValueError("it holds no result")
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        reason = f"it has no entry {error}" if isinstance(error, KeyError) else str(error)
        raise _damaged(path, reason) from error
    return result


def _content(path: PathLike) -> dict[str, Any]:
    """The file's entries, if it is a model file of a version that this release reads."""
    try:
        raw = Path(path).expanduser().read_bytes()
    except (OSError, TypeError, ValueError) as error:
        reason = getattr(error, "strerror", None) or "that is no path"
        raise DataError(f"Cannot read the model file '{path}': {reason}.") from error
    try:
        content = json.loads(raw)
    except (ValueError, RecursionError):
        if FORMAT.encode() in raw[:200]:
            raise _damaged(path, "it is cut short or is not valid JSON") from None
        content = None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise DataError(f"'{path}' is not an outlive model file. ol.save and --save write those.")
    found = content.get("format_version")
    if not isinstance(found, int) or found < 1:
        raise _damaged(path, "it has no format version")
    if found > FORMAT_VERSION:
        raise DataError(
            f"'{path}' was written by a newer outlive, in format version {found}; this release "
            f"reads version {FORMAT_VERSION}. Upgrade outlive to open it."
        )
    return content


def _import_classes(classes: Mapping[str, str]) -> list[str]:
    """Import these classes from our own modules, and return the names of those not found.

    A file's module names are only hints, so a class may move from one release to the next.
    """
    missing = [name for name in classes if name not in SAVABLE]
    if not missing:
        return []
    package = Path(__file__).parents[1]
    files = (file for layer in _LAYERS for file in (package / layer).rglob("[!_]*.py"))
    ours = [".".join(file.relative_to(package.parent).with_suffix("").parts) for file in files]
    hinted = {classes[name] for name in missing}
    for module in sorted(ours, key=lambda module: module not in hinted):
        import_module(module)
        if not (missing := [name for name in missing if name not in SAVABLE]):
            break
    return missing


def _canonical(model: Any) -> str:
    return json.dumps(model, sort_keys=True, separators=(",", ":"), allow_nan=False)


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _damaged(path: PathLike, reason: str) -> DataError:
    return DataError(
        f"The model file '{path}' is damaged or has been edited: {reason.rstrip('.')}. "
        "Get a fresh copy, or fit and save the model again."
    )
