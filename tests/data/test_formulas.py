"""The right of a formula: against formulaic and R, on new patients, and after saving."""

import time

import formulaic
import numpy as np
import pandas as pd
import pytest

import outlive as ol
from outlive.data import functions
from outlive.data.cohort import prepare
from outlive.data.design import learn
from outlive.data.expression import parse
from outlive.data.formula import right_side

CALLS = [
    *(f"{name}(x)" for name in ["log", "log2", "log10", "log1p", "exp", "sqrt", "abs"]),
    *(f"{name}(x)" for name in ["floor", "ceil", "ceiling", "round", "center", "scale"]),
    *(f"I((x - {name}(x))^2)" for name in ["mean", "median", "sd", "std", "min", "max"]),
    *(f"{name}(x, 2)" for name in ["minimum", "pmin", "maximum", "pmax", "poly"]),
    *(f"{name}(x, df=4)" for name in ["bs", "ns", "cr"]),
    *(f"{name}(k)" for name in ["C", "factor", "as.factor", "as.numeric"]),
    *(f"{name}('2000-01-01', seen)" for name in ["days", "months", "years"]),
    *["clip(x, 1.5, 3)", "where(x > 2, x, 0)", "ifelse(x > 2, 'high', 'low')"],
    *["C(g, Treatment('b'))", "C(g, contr.treatment('b'))", "relevel(factor(g), ref='c')"],
    *["relevel(cut(x, c(0, 2, 3, Inf)), '(2,3]')", "I(g %in% c('a', 'b')):x + strata(h)"],
]


def learn_design(right, frame):
    return learn(right_side(right), frame)[0]


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 150
    return pd.DataFrame(
        {
            "time": rng.exponential(size=n),
            "died": rng.random(n) < 0.8,
            "x": rng.uniform(1, 4, n),
            "z": rng.normal(size=n),
            "k": rng.choice([2, 10, 1], n),
            "g": rng.choice(list("abc"), n).astype(object),
            "h": rng.choice(list("uv"), n).astype(object),
            "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(999, size=n), "D"),
        }
    )


@pytest.mark.parametrize(
    "right",
    [
        *["1", "x + z + x", "g", "C(k)", "g * h", "g:h", "x:g", "g / x", "x %in% g"],
        *["(x + z + g)**2", "x * g * h - x:g:h", "g:h:x + x", "np.log(x) + I(z**2)", "{x/10}"],
        *["C(g, contr.treatment('b'))", "C(g, levels=['c', 'a', 'b'])", "I(x > 2)"],
        *["bs(x, df=5)", "poly(x, 3)", "center(x) + scale(z)"],
    ],
)
def test_names_and_values_are_those_of_formulaic(data, right):
    expected = formulaic.model_matrix(right, data).drop(columns="Intercept")
    design = learn_design(right, data)
    assert list(design.columns) == list(expected.columns)
    np.testing.assert_allclose(design.encode(data), expected.to_numpy(float), atol=1e-12)


def test_splines_go_on_beyond_their_range_as_in_r():
    # x <- c(1, 2, 4, 7, 11, 16); predict(ns(x, df = 2), c(0, 5, 20)), and bs(x, df = 4) at 20
    ns = [
        [-0.1221134867, 0.0718314627],
        [0.4312855855, -0.2165151229],
        [0.0591029005, 1.4358218232],
    ]
    bs = [-0.0270899471, 0.3976417234, -2.0040686751, 2.6335168988]
    frame, new = pd.DataFrame({"x": [1, 2, 4, 7, 11, 16]}), pd.DataFrame({"x": [0, 5, 20]})
    np.testing.assert_allclose(learn_design("ns(x, df=2)", frame).encode(new), ns, atol=1e-8)
    np.testing.assert_allclose(learn_design("bs(x, df=4)", frame).encode(new)[2], bs, atol=1e-8)


def test_every_allowed_function_has_a_case():
    assert set(functions.ALLOWED) <= {
        name for call in CALLS for name in parse(call.replace(":", "*")).names
    }


@pytest.mark.parametrize("call", CALLS)
def test_a_loaded_model_predicts_one_patient_as_in_the_table(tmp_path, data, call):
    fit = ol.cox(f"Surv(time, died) ~ {call}", data)
    ol.save(fit, tmp_path / "model.json")
    alone = data.drop(columns=["time", "died"]).iloc[[7]]
    found = ol.load(tmp_path / "model.json").predict_survival(alone, [0.5])
    pd.testing.assert_frame_equal(found, fit.predict_survival(data, [0.5]).iloc[[7]], rtol=1e-12)


@pytest.mark.parametrize(
    "right",
    [
        *["print(x)", "I(x.mean())", "I(x[0])", "I((lambda: x)())", "I([v for v in x])"],
        *["np.save('file', x)", "log(x, out=x)", "I(f'{x}')", "strata(len(x))", "{abs(x).real}"],
    ],
)
def test_nothing_outside_the_list_is_run(data, right):
    with pytest.raises(ol.DataError):
        prepare(f"Surv(time, died) ~ {right}", data)


@pytest.mark.parametrize("right", ["g", "C(g)", "x:g", "I(g == 'a')", "x + strata(g)"])
def test_an_unseen_level_is_named(data, right):
    fit = ol.cox(f"Surv(time, died) ~ {right}", data)
    with pytest.raises(ol.DataError, match="'new'"):
        fit.predict_survival(data.head(2).assign(g=["a", "new"]), [0.5])


def test_brackets_are_kept_and_dots_are_names(data):
    frame = data.rename(columns={"x": "ph.karno"})
    x = learn_design("I((ph.karno - 2)^2) + log(ph.karno)", frame).encode(frame)
    np.testing.assert_array_equal(x.T, [(data.x - 2) ** 2, np.log(data.x)])


@pytest.mark.parametrize(
    "types",
    [
        {"g": "string", "x": "Float64", "k": "Int64", "died": "boolean"},
        {"g": "string[pyarrow]", "x": "double[pyarrow]", "k": "int8[pyarrow]"},
        {"g": "category", "x": object, "k": float, "died": object, "time": str},
        {"g": str, "k": "category", "died": "category"},
    ],
)
def test_pandas_types_make_no_difference(data, types):
    holed = data.astype(types)
    for row, name in enumerate(types):
        holed[name] = holed[name].mask(holed.index == row)
    formula = "Surv(time, died) ~ g + log(x) + C(k)"
    found, expected = prepare(formula, holed), prepare(formula, data[len(types) :])
    assert found.design.columns == expected.design.columns
    assert found.sample.n_dropped == len(types)
    np.testing.assert_allclose(found.x, expected.x)
    np.testing.assert_array_equal(found.outcome.event, expected.outcome.event)


def test_a_level_has_one_spelling_in_a_table_too(data):
    sex = data.h.map({"u": "Male", "v": "Female"})
    untidy = data.assign(sex=sex.mask((sex == "Male") & (data.z > 1), "male "))
    x = learn_design("sex + I(sex == 'Male'):x", untidy).encode(untidy)
    np.testing.assert_array_equal(x.T, [sex == "Male", (sex == "Male") * data.x])


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("C(x)", "150 levels.*If it is an id"),
        ("x + " * 6_000 + "z", "20,000 characters"),
        ("*".join(f"log(x + {k})" for k in range(40)), "1,000 columns"),
        (f"({'+'.join(f'log(x + {k})' for k in range(40))})**9", "1,000 columns"),
        ("ns(x, df=30):ns(z, df=30):g", "1,000 columns"),
        ("poly(x, 1e9)", "from 1 to 30"),
    ],
    ids=["levels", "length", "product", "power", "columns", "degree"],
)
def test_limits_are_refused_at_once(data, right, message):
    start = time.process_time()
    with pytest.raises(ol.DataError, match=message):
        prepare(f"Surv(time, died) ~ {right}", data)
    assert time.process_time() - start < 2


def test_an_id_with_few_enough_levels_is_still_refused(kidney):
    with pytest.raises(ol.DataError, match=r"'uid' has 76 levels in 76 rows\. If it is an id"):
        ol.cox("Surv(time, status) ~ uid", kidney.assign(uid=kidney.index.map("p{}".format)))
