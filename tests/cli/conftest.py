from typing import NamedTuple

import pytest

from outlive.cli.app import main


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def outlive(capfd, monkeypatch, tmp_path, kidney):
    """Runs the command in this process, in an empty folder that holds kidney.csv."""
    monkeypatch.chdir(tmp_path)
    kidney.to_csv("kidney.csv", index=False)

    def run(*words):
        with pytest.raises(SystemExit) as stop:
            main([str(word) for word in words])
        return Ran(stop.value.code, *capfd.readouterr())

    return run
