import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PathCollection

import outlive as ol
from outlive.reporting.document import Document, Figure, Section
from outlive.reporting.figures import draw
from outlive.reporting.report import document_of
from outlive.results.table import Caution, Table


def page_of(result, tmp_path, **options):
    return ol.report(result, tmp_path / "report.html", **options).read_text("utf-8")


def test_a_report_stands_alone_and_says_how_it_was_made(kidney, tmp_path):
    kidney["id"] = "patient-" + kidney["id"].astype(str)
    page = page_of(ol.frailty("Surv(time, status) ~ sex", kidney, cluster="id"), tmp_path)
    assert not re.search(r"https?:|<script|src=|@import", page)
    for hidden in ("patient-", str(tmp_path)):
        assert hidden not in page
    for shown in ("<svg", "76 rows used", "Surv(time, status) ~ sex", f"NumPy {np.__version__}"):
        assert shown in page


def test_users_text_stays_text_everywhere(tmp_path):
    text = "<u>x $_{$ 1.23456"
    table = Table(pd.DataFrame({text: [text]}), text, text)
    figure = Figure(text, lambda ax: ax.set_xlabel(text), text)
    section = Section(text, [text, Caution(text=text), table, figure])
    page = page_of(Document(text, [section], text, text, text, text), tmp_path)
    assert "<u>" not in page
    assert page.count("&lt;u&gt;x $_{$ 1.23456") == 17


def test_what_shows_ids_is_left_out_with_its_heading(tmp_path):
    ids = Table(pd.DataFrame({"id": ["A-17"]}), "Frailties", identifying=True)
    document = Document("Title", [Section("Clusters", [ids])])
    assert not re.search("A-17|Clusters", page_of(document, tmp_path))
    assert "A-17" in page_of(document, tmp_path, include_ids=True)


def test_a_long_table_is_cut_and_says_so(tmp_path):
    page = page_of(pd.DataFrame({"x": np.arange(100_000)}), tmp_path)
    assert "of 100,000 rows" in page
    assert len(page) < 50_000


def test_what_is_no_result_is_refused(tmp_path):
    with pytest.raises(ol.DataError, match="not str"):
        page_of("fit", tmp_path)


def test_a_page_has_true_minus_signs_and_a_label_once_for_its_rows(tmp_path):
    frame = pd.DataFrame({"item": list("aabb"), "level": ["x-1", "-2 (-3 to 1)", "c", "d"]})
    page = page_of(Table(frame.assign(v=[-0.5, -1e-9, 1, 2]), "T", formats={"v": ".1f"}), tmp_path)
    cells = re.findall(r"<td.*?>(.*?)</td>", page)
    assert cells[:6] == ["a", "x-1", "−0.5", "", "−2 <span>(−3 to 1)</span>", "0.0"]


def test_curves_state_their_level_unrounded(kidney):
    fit = ol.aft("Surv(time, status) ~ sex", kidney)
    assert "97.5% intervals" in str(fit.survival_curves(kidney.head(1), [30], level=0.975))


def test_a_cox_report_draws_a_dot_for_each_patient_only_if_asked(kidney):
    fit = ol.cox("Surv(time, status) ~ age + sex", kidney)
    for include_ids, expected in ((False, []), (True, [58, 58, 76])):
        canvases = map(draw, document_of(fit, include_ids).figures)
        clouds = [one for canvas in canvases for one in canvas.findobj(PathCollection)]
        assert [len(cloud.get_offsets()) for cloud in clouds] == expected
