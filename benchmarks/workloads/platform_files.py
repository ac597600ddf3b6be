"""Reports, exports, model files and the commands that are no one model's."""

import outlive as ol
from benchmarks.harness import as_csv, command, growing
from benchmarks.inputs import classical_data

FORMULA = "Surv(time, event) ~ ."


def cox(n):
    """Times are untied, so that the baseline, and with it the model file, grows with the cohort."""
    data = classical_data(n, 5)
    return ol.cox(FORMULA, data.assign(time=data["time"] + data.index / n))


@growing("report", usual=1_000)
def _(n):
    fit = cox(n)
    return lambda: ol.report(fit, "report.html")


@growing("save", usual=1_000)
def _(n):
    fit = cox(n)
    return lambda: ol.save(fit, "model.json")


@growing("load", usual=1_000)
def _(n):
    path = ol.save(cox(n), "model.json")
    return lambda: ol.load(path)


@growing("export a fit in every format", usual=1_000)
def _(n):
    fit = cox(n)
    return lambda: ol.export(fit, "paper")


def exporting(suffix):
    def setup(n):
        table = classical_data(n, 5)
        return lambda: ol.export(table, f"table.{suffix}")

    return setup


for suffix, usual in {"csv": 10_000, "xlsx": 500, "docx": 20, "tex": 100, "md": 100}.items():
    growing(f"export rows to .{suffix}", usual)(exporting(suffix))


@growing("plot.survival of predictions", usual=1_000)
def _(n):
    predictions = cox(1_000).predict_survival(classical_data(n, 5), range(0, 3000, 100))
    return lambda: ol.export(ol.plot.survival(predictions), "curves.svg")


@growing("outlive predict", usual=10_000)
def _(n):
    model, new = ol.save(cox(1_000), "model.json"), as_csv(classical_data(n, 5))
    return command("predict", model, new, "--times", 365, 730, "--output", "predictions.csv")


@growing("outlive --help", usual=1, scales=(1,))
def _(n):
    return command("--help")


for study in ("frailty", "bayes", "joint", "score"):
    growing(f"outlive demo {study}", 1, scales=(1,))(lambda n, name=study: command("demo", name))
