import html
import io
import re
from xml.etree import ElementTree

import docx
import markdown
import numpy as np
import openpyxl
import pandas as pd
import pytest
from matplotlib.figure import Figure as Canvas

import outlive as ol
from outlive.reporting.document import Document, Figure, Section
from outlive.results.table import Table

LABELS = ["<b>x", "=1+1", "50%_a", "$a_{$", "*a*|[b](c)", "@x", "#N/A", "_é≥\\", "-1.5"]


@pytest.fixture
def effects():
    ratio = np.linspace(0.5, 2, len(LABELS)) + 1 / 3
    columns = {"hazard_ratio": ratio, "lower": ratio / 2, "upper": ratio * 2, "=p": ratio / 9}
    return pd.DataFrame(columns, pd.Index(LABELS, name="term"))


def test_word_holds_the_labels_as_text(effects, tmp_path):
    (path,) = ol.export(effects, tmp_path / "t.docx")
    (table,) = docx.Document(path).tables
    assert [cell.text for cell in table.columns[0].cells] == ["term", *LABELS]
    assert table.cell(1, 1).text == "0.833"


def test_word_wraps_long_labels_before_numbers_or_headings(tmp_path):
    columns = {"label": ["a long label " * 9]} | {f"parameters{k}": [1.5] for k in range(5)}
    (path,) = ol.export(pd.DataFrame(columns), tmp_path / "t.docx")
    (table,) = docx.Document(path).tables
    assert table.columns[-1].width.cm > 2.3  # The bold word is 1.9 cm, and the padding 0.4.


def test_excel_holds_text_and_unrounded_numbers(effects, tmp_path):
    (path,) = ol.export(Table(effects, "a/b: [c]?" * 9), tmp_path / "t.xlsx")
    sheet = openpyxl.load_workbook(path).active
    assert [(c.value, c.data_type) for c in sheet["A"][1:]] == [(label, "s") for label in LABELS]
    assert (sheet["E1"].value, sheet["E1"].data_type) == ("=p", "s")
    assert sheet["B2"].value == pytest.approx(0.5 + 1 / 3, rel=1e-14)
    assert sheet["B2"].number_format == "0.000"


def test_csv_holds_no_formula_and_exact_numbers(effects, tmp_path):
    (path,) = ol.export(effects, tmp_path / "t.csv")
    table = pd.read_csv(path, keep_default_na=False)
    assert list(table["term"]) == [f"'{one}" if one[0] in "=@" else one for one in LABELS]
    assert table.columns[-1] == "'=p"
    np.testing.assert_allclose(table.iloc[:, 1:], effects, rtol=1e-14)


def test_markdown_shows_the_labels_as_they_are(effects, tmp_path):
    (path,) = ol.export(effects, tmp_path / "t.md")
    page = markdown.markdown(path.read_text("utf-8"), extensions=["tables"])
    cells = re.findall(r'<td style="text-align: left;">([^<]*)</td>', page)
    assert list(map(html.unescape, cells)) == LABELS


def test_latex_escapes_every_special_character(effects, tmp_path):
    (path,) = ol.export(effects, tmp_path / "t.tex")
    first_cells = [line.split(" & ")[0] for line in path.read_text("utf-8").splitlines()]
    expected = ["$<$b$>$x", r"50\%\_a", r"\$a\_\{\$", "{*}a{*}$|${[}b{]}(c)", r"\#N/A", "$-$1.5"]
    assert set(expected) <= set(first_cells)


@pytest.mark.parametrize("suffix", ["docx", "xlsx", "tex", "md", "csv"])
def test_awkward_cells_break_no_format(tmp_path, suffix):
    columns = {"a": [np.nan, np.inf], "b": ["x\x01\ny", None], "c": [True, False]}
    table = pd.DataFrame(columns | {"d": pd.array([1, None], "Int64")})
    for frame in (table, table.iloc[:0]):
        (path,) = ol.export(frame, tmp_path / f"t.{suffix}")
        assert path.stat().st_size > 0


def test_a_figure_keeps_its_labels_in_and_out_of_our_style(effects, tmp_path):
    ax = ol.plot.forest(effects, Canvas().add_subplot())
    ax.figure.savefig(io.BytesIO(), format="png")  # "$a_{$" would fail here as mathematics.
    (path,) = ol.export(ax, tmp_path / "f.svg")
    assert set(LABELS) <= set(ElementTree.parse(path).getroot().itertext())


def test_a_folder_gets_everything_but_ids(effects, tmp_path):
    items = [Table(effects, "A"), Table(effects, "A"), Table(effects, "Ids", identifying=True)]
    items.append(Figure("F", lambda ax: ol.plot.forest(effects, ax)))
    written = ol.export(Document("", [Section("", items)]), tmp_path / "paper")
    assert sorted(written) == sorted((tmp_path / "paper").iterdir())
    assert {path.name for path in written} == {
        *(f"tables{end}" for end in [".docx", ".xlsx", ".tex", ".md", "-a.csv", "-a_2.csv"]),
        *(f"figure.{end}" for end in ["svg", "pdf", "png"]),
    }
    assert (tmp_path / "paper/figure.pdf").read_bytes().startswith(b"%PDF")
    assert (tmp_path / "paper/figure.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("name", "message"), [("t.rtf", "must end in"), ("t.png", "no figures")])
def test_a_format_that_does_not_fit_is_refused(effects, tmp_path, name, message):
    with pytest.raises(ol.DataError, match=message):
        ol.export(effects, tmp_path / name)


@pytest.mark.filterwarnings("error")
def test_a_long_or_unprintable_label_spoils_no_figure(effects, tmp_path):
    effects.index = [f"{'long ' * 60}\x01[T.{level}]" for level in range(len(effects))]
    (path,) = ol.export(
        ol.plot.forest(effects, Canvas(layout="constrained").add_subplot()), tmp_path / "f.svg"
    )
    assert "[T.8]" in "".join(ElementTree.parse(path).getroot().itertext())
