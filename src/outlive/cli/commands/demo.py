"""`outlive demo`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from outlive.cli import options
from outlive.errors import DataError


def command(
    studies: Annotated[
        list[str] | None,
        Argument(
            metavar="STUDY...", help="Any of frailty, bayes, joint and score; by default all."
        ),
    ] = None,
    folder: Annotated[
        Path, Option("--folder", "--output", "-o", metavar="FOLDER", help="Where to write.")
    ] = Path("outlive-demo"),
    jobs: options.Jobs = None,
) -> None:
    """Run the four studies on bundled cohorts.

    Each leaves its report and its study file, which you can change for your own data.
    """
    from outlive.data.atomic import write_text
    from outlive.studies.file import DEMOS, demo_text, read_study
    from outlive.studies.run import run

    if unknown := [name for name in studies or () if name not in DEMOS]:
        raise DataError(f"There is no demo called '{unknown[0]}'. Choose from {', '.join(DEMOS)}.")
    texts = {folder / f"{name}.toml": demo_text(name) for name in studies or DEMOS}
    for file, text in texts.items():
        if not file.exists():
            write_text(file, text)
        elif not file.is_file() or file.read_bytes() != text.encode():
            raise DataError(
                f"'{file}' is not the demo's own file, so it is left as it is. Run it with "
                "`outlive run`, or give the demo another --folder."
            )
    for file in texts:
        findings, written = run(*read_study(file, {} if jobs is None else {"jobs": jobs}))
        lines = [findings.document.title, findings.document.lead, *(f"Wrote {p}" for p in written)]
        print(*filter(None, lines), "", sep="\n", flush=True)
    print(f"Open the reports in a browser. Their study files are in {folder} too.")
