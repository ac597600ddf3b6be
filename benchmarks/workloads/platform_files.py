"""Reports, exports, model files and the commands that are no one model's."""

from pathlib import Path

import outlive as ol
from benchmarks.harness import as_csv, command, drawn, growing, growing_uses
from benchmarks.inputs import classical_data

FORMULA = "Surv(time, event) ~ ."


def cox(n):
    """Times are untied, so that the baseline, and with it the model file, grows with the cohort."""
    data = classical_data(n, 5)
    return ol.cox(FORMULA, data.assign(time=data["time"] + data.index / n))


ON_A_FIT = {
    "report": lambda fit: ol.report(fit, "report.html"),
    "save": lambda fit: ol.save(fit, "model.json"),
    "export a fit in every format": lambda fit: ol.export(fit, "paper"),
}
growing_uses(lambda n: [cox(n)], 1_000, ON_A_FIT)


@growing("load", usual=1_000)
def _(n):
    path = ol.save(cox(n), "model.json")
    return lambda: ol.load(path)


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
    return lambda: drawn(ol.plot.survival(predictions))


@growing("outlive predict", usual=10_000)
def _(n):
    model, new = ol.save(cox(1_000), "model.json"), as_csv(classical_data(n, 5))
    return command("predict", model, new, "--times", 365, 730, "--output", "predictions.csv")


@growing("outlive run", usual=1_000)
def _(n):
    data = as_csv(classical_data(n, 5))
    study = f'study = "cox"\ndata = "{data}"\nformula = "{FORMULA}"\nsave = "model.json"\n'
    Path("study.toml").write_text(study)
    return command("run", "study.toml")
