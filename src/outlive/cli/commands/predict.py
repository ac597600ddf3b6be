"""`outlive predict`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from outlive.cli import options
from outlive.cli.study import announce


def command(
    model: Annotated[
        Path,
        Argument(metavar="MODEL.json", help="A saved model, or AHEAD, AHEAD-U or HANBAH."),
    ],
    new: Annotated[
        Path, Argument(metavar="NEW", help="The patients; for a joint model, their visits.")
    ],
    times: Annotated[
        list[float] | None, Option(metavar="T...", help="Times from the start, in the fit's unit.")
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "--out", "-o", metavar="FILE", help="Write .csv, .xlsx or .json."),
    ] = None,
    as_json: options.Json = False,
    keep: Annotated[
        list[str] | None,
        Option("--keep", "--id", metavar="COLUMN", help="Copy a column of NEW. May be repeated."),
    ] = None,
    intervals: Annotated[bool, Option(help="Give each prediction's interval.")] = True,
    level: Annotated[float, Option(metavar="P", help="The intervals' coverage.")] = 0.95,
    cause: Annotated[
        list[str] | None, Option(metavar="C...", help="Competing risks: these causes only.")
    ] = None,
    conditional: Annotated[
        bool, Option("--conditional", help="Frailty: use the frailty of each row's known cluster.")
    ] = False,
    landmark: Annotated[
        float | None, Option(metavar="T", help="Joint: use the visits up to this time.")
    ] = None,
    window: Annotated[
        list[float] | None, Option(metavar="T...", help="Joint: times after the landmark.")
    ] = None,
    subjects: Annotated[
        Path | None, Option(metavar="FILE", help="Joint: covariates, a row for each subject.")
    ] = None,
    unit: Annotated[
        list[str] | None, Option(metavar="NAME=UNIT", help="Score: creatinine=mg/dL, say.")
    ] = None,
    column: Annotated[
        list[str] | None, Option(metavar="NAME=COLUMN", help="Score: sodium=sod, say.")
    ] = None,
    code: Annotated[
        list[str] | None, Option(metavar="NAME:CODE=LEVEL", help="Score: sex:1=male, say.")
    ] = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    na: options.Na = None,
) -> None:
    """Predict for new patients from a saved model.

    NEW needs the model's covariates, and no outcome. A patient who lacks one gets an empty row.
    """
    from outlive.data.atomic import check_output
    from outlive.reporting.formats.delimited import write_csv
    from outlive.studies import predict
    from outlive.studies.source import read_source
    from outlive.workflow.prediction import Request

    if output is not None:
        output = check_output(output, predict.SUFFIXES, filter(None, [model, new, subjects]))
    reading: dict[str, Any] = {"encoding": encoding, "decimal": decimal, "dates": dates, "na": na}
    request = Request(
        times=times or (),
        landmark=landmark,
        window=window or (),
        subjects=None if subjects is None else read_source(subjects, **reading),
        cause=cause or (),
        conditional=conditional,
        intervals=intervals,
        level=level,
        unit=options.pairs("--unit", unit),
        column=options.pairs("--column", column),
        code=options.codes(code),
    )
    fit, patients = predict.open_model(model), read_source(new, sheet=sheet, **reading)
    table = predict.predictions(fit, patients, request, keep or [])
    if output is not None:
        announce([predict.write_predictions(table, output)])
    if as_json:
        predict.write_json(table, sys.stdout)
    elif output is None and predict.suits_a_terminal(table):
        print(table)
        return
    elif output is None:
        write_csv(table.frame, sys.stdout.buffer)
    sys.stdout.flush()
    print(f"{table.title}. {table.note}", file=sys.stderr)
