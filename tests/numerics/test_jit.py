"""Kernels are compiled once, wherever the package is installed.

Permissions do not bind root, so a folder is made unwritable by a file where its cache would go.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import outlive

PACKAGE = Path(outlive.__file__).parent
COUNT = """
from numba.core import event
with event.install_recorder("numba:compile") as compiled:
    {}
print(len(compiled.buffer))
"""
COMMAND = """
    import contextlib, outlive.cli.app as app, os
    assert app.__file__.startswith(os.environ["PYTHONPATH"])
    with contextlib.suppress(SystemExit):
        app.main(["cox", "dataset:kidney", "Surv(time, status) ~ sex"])
"""
TWICE = "from outlive.numerics.jit import kernel\n@kernel\ndef twice(x):\n    return 2 * x\n"


def run(code, install, cache):
    """What was printed, and whether anything was compiled."""
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    environment |= {"PYTHONPATH": str(install), "HOME": str(cache), "XDG_CACHE_HOME": str(cache)}
    done = subprocess.run(
        [sys.executable, "-c", COUNT.format(code)], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    *printed, count = done.stdout.splitlines()
    return "\n".join(printed), int(count) > 0


def test_a_second_command_from_a_read_only_install_compiles_nothing(tmp_path):
    install = tmp_path / "site"
    shutil.copytree(PACKAGE, install / "outlive", ignore=shutil.ignore_patterns("__pycache__"))
    for folder in {path.parent for path in install.rglob("*.py")}:
        (folder / "__pycache__").touch()
    (first, compiled), second = (run(COMMAND, install, tmp_path / "home") for _ in range(2))
    assert "Hazard ratios" in first
    assert compiled
    assert second == (first, False)


def test_a_kernel_runs_with_nowhere_to_write(tmp_path):
    (tmp_path / "loops.py").write_text(TWICE)
    (tmp_path / "__pycache__").touch()
    nowhere = tmp_path / "loops.py" / "home"
    assert run("import loops; print(loops.twice(2))", tmp_path, nowhere) == ("4", True)


def test_a_damaged_cache_is_replaced(tmp_path):
    (tmp_path / "loops.py").write_text(TWICE)
    call = "import loops; print(loops.twice(2))", tmp_path, tmp_path / "home"
    run(*call)
    (index,) = tmp_path.glob("__pycache__/*.nbi")
    index.write_bytes(b"")
    assert [run(*call), run(*call)] == [("4", True), ("4", False)]


def test_every_loop_is_compiled_through_kernel():
    users = [path.name for path in PACKAGE.rglob("*.py") if "import numba" in path.read_text()]
    assert users == ["jit.py"]
