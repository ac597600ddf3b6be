import os
import shutil

import numpy as np
import pandas as pd
import pytest

import outlive as ol
from outlive.scores.bands import bands
from outlive.scores.risk import percent
from outlive.scores.units import alternatives

# Fills the form for each patient as a user's typing would, and reads what the page then shows.
FILL = """patients => patients.map(entries => {
  for (const [id, value, unit] of entries) {
    const box = document.getElementById(id), text = box.querySelector("input[type=text]");
    if (text) text.value = value;
    else [...box.querySelectorAll("label")].find(l => l.textContent === value).click();
    const list = box.querySelector("select");
    if (list) list.selectedIndex = [...list.options].findIndex(option => option.text === unit);
    box.dispatchEvent(new Event("input", {bubbles: true}));
  }
  return [...document.querySelectorAll("#total, .risk")].map(cell => cell.textContent);
})"""


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    if program is None and not os.environ.get("OUTLIVE_REQUIRE_REFERENCE"):
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser, tmp_path):
    page = browser.new_page(viewport={"width": 340, "height": 640}, offline=True)
    problems = []
    page.on("pageerror", problems.append)
    page.on("request", lambda sent: sent.url.startswith("file:") or problems.append(sent.url))

    def open_card(score):
        page.goto(ol.score_card(score, tmp_path / "card.html").as_uri())
        return page

    yield open_card
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    assert not problems
    page.close()


def near_the_cutoffs(score, units, rng, n=60):
    columns = {score.sex: rng.choice(score.sexes, n)} if score.sexes else {}
    for name, items in score.by_variable.items():
        if items[0].is_category:
            columns[name] = rng.choice([words for words, _ in bands(items)], n)
            continue
        factor = alternatives(name, items[0].unit)[units[name]] if name in units else 1
        edges = [edge for item in items for edge in item.in_unit(factor).cutoffs.values()]
        on = rng.choice(edges, n).astype(float)
        around = [on, on, np.nextafter(on, 0), np.nextafter(on, 1e9), on.round(2), np.float32(on)]
        columns[name] = np.array([*around, on * 0.9, on * 1.1])[rng.integers(8, size=n), range(n)]
    return pd.DataFrame(columns)


def shown(page, score, patients, units):
    ids = {name: f"field-{k}" for k, name in enumerate(score.by_variable)}
    entries = [
        [(ids.get(name, "sex"), str(value), units.get(name)) for name, value in row.items()]
        for row in patients.to_dict("records")
    ]
    return page.evaluate(FILL, entries)


@pytest.mark.parametrize("score", [ol.scores.AHEAD_U, ol.scores.HANBAH], ids=lambda s: s.name)
def test_published_calculators_agree_in_every_unit(opened, score):
    page, rng = opened(score), np.random.default_rng(0)
    labs = [item for item in score.items if item.unit not in (None, "years")]
    for turn in range(3):
        known = {item.variable: list(alternatives(item.variable, item.unit)) for item in labs}
        units = {name: choices[turn % len(choices)] for name, choices in known.items()}
        patients = near_the_cutoffs(score, units, rng)
        totals = score.points(patients, units)
        assert totals.nunique() > 3
        assert shown(page, score, patients, units) == [[f"{total:g}"] for total in totals]


def test_built_calculator_agrees_on_points_and_risks(opened, built):
    score, units = built.score, {"sodium": "mmol/L", "bun": "mg/dL"}
    patients = near_the_cutoffs(score, units, np.random.default_rng(0), n=150)
    risks = score.predict_risk(patients, units=units).map(percent).to_numpy().tolist()
    expected = [[f"{total:g}", *row] for total, row in zip(score.points(patients, units), risks)]
    assert shown(opened(built), score, patients, units) == expected


def test_no_total_from_doubtful_entries(opened):
    item = ol.Item(variable="creatinine", op=">", threshold=130, unit="umol/L")
    page = opened(ol.PointScore(name="s", items=[item]))
    for value, unit, hint, total in [
        ("150", "Unit?", "Choose the unit", ""),
        ("150", "mg/dL", "Implausible", ""),
        ("1,5", "mg/dL", "", "1"),
        ("1,500", "umol/L", "Type a number", ""),
        ("", "umol/L", "", ""),
    ]:
        page.select_option("select", label=unit)
        page.fill("input", value)
        assert hint in page.text_content(".hint")
        assert page.text_content("#total") == total
    page.emulate_media(media="print")
    assert page.is_visible("#card")
    assert not page.is_visible("#calculator")


def test_users_text_stays_text(opened):
    text = "</script><b>R&D</b> {{ 1 }}"
    item = ol.Item(variable="x", op="==", threshold=text, label=text, levels=(text, "b"))
    page = opened(ol.PointScore(name=text, items=[item]))
    assert page.text_content("h1") == text
    assert page.text_content("#waiting") == f"Still needed: {text}."


def test_stored_forms_of_a_threshold_agree(opened):
    score = ol.PointScore(name="s", items=[ol.Item(variable="x", op=">=", threshold=1.4)])
    patients = pd.DataFrame({"x": [1.39990234, 1.3999, float(np.float32(1.4)), 1.4]})
    assert shown(opened(score), score, patients, {}) == [["1"], ["0"], ["1"], ["1"]]
