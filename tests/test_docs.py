"""Runs the manual's examples.

A page's blocks run in order, in a folder that holds the bundled cohorts as CSV files: `python`
blocks, and the `outlive` lines of `bash` blocks. A block with `title="name"` becomes that file.
"""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest
from matplotlib import pyplot

import outlive as ol
from outlive.cli.app import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r'^ *```(\w*)(?: title="(.+?)")?\n(.*?)^ *```$', re.M | re.S)


def steps(page):
    """(kind, what) for each thing to do."""
    text = page.read_text("utf-8")
    for block in BLOCK.finditer(text):
        language, name, body = block[1], block[2], dedent(block[3])
        if name:
            yield "file", (name, body)
        elif language == "python":
            # Padding makes a traceback name the page's own line.
            yield "python", compile("\n" * text.count("\n", 0, block.start(3)) + body, page, "exec")
        elif language == "bash":
            for line in body.replace("\\\n", " ").splitlines():
                # The whole demo has a test of its own.
                if line.startswith("outlive ") and line.split("#")[0].split() != [
                    "outlive",
                    "demo",
                ]:
                    yield "command", shlex.split(re.split(r" [|>] ", line)[0], comments=True)[1:]


@pytest.mark.parametrize("page", [page for page in PAGES if any(steps(page))], ids=lambda p: p.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    for name in ol.datasets.NAMES:
        ol.datasets.load(name).to_csv(f"{name}.csv", index=False)
    names = {"__name__": "example", "ol": ol}
    for kind, what in steps(page):
        if kind == "file":
            Path(what[0]).write_text(what[1], "utf-8")
        elif kind == "python":
            exec(what, names)
            pyplot.close("all")
        else:
            with pytest.raises(SystemExit) as stop:
                main(what)
            assert stop.value.code == 0, shlex.join(what)


def test_the_api_reference_has_every_public_name():
    listed = set(re.findall(r"^::: outlive\.(\S+)", (ROOT / "docs/api.md").read_text(), re.M))
    public = {name for name in ol.__all__ if name not in ("datasets", "plot", "scores")}
    public |= {f"plot.{name}" for name in ol.plot.__all__}
    public |= {f"scores.{name}" for name in ol.scores.__all__ if name not in public}
    assert public - listed == set()


def test_the_manual_builds_without_a_warning(tmp_path):
    build = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    ran = subprocess.run(build, cwd=ROOT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
