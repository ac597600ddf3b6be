"""`ol.bayes_aft` as users call it, against exact posteriors and its own invariances."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from threadpoolctl import threadpool_limits

import outlive as ol

FORMULA = "Surv(time, status) ~ age + sex"
KIDNEY = ol.datasets.load("kidney")
frailties = pytest.mark.parametrize("frailty", ["none", "gamma", "gaussian"])


@cache
def kidney_fit(frailty, family="weibull"):
    return ol.bayes_aft(FORMULA, KIDNEY, family, "id", frailty)


def test_uncensored_log_normal_times_give_the_conjugate_posterior():
    rng = np.random.default_rng(3)
    x = np.column_stack([np.ones(15), rng.normal(size=15)])
    y = x @ [2, 0.5] + rng.normal(size=15)
    y[0] += 9  # So far out that only a refit gives its CPO.
    data = pd.DataFrame({"time": np.exp(y), "event": 1, "x": x[:, 1]})
    fit = ol.bayes_aft("Surv(time, event) ~ x", data, priors=ol.Priors(coef_variance=1e8))

    def exact(x, y):
        coef, (squares,) = np.linalg.lstsq(x, y)[:2]
        return coef, np.linalg.inv(x.T @ x), len(y), (squares + 0.002) / len(y)

    coef, inverse, df, scale = exact(x, y)
    law = stats.t(df, coef[1], np.sqrt(scale * inverse[1, 1]))
    truth = [law.mean(), law.std(), *law.ppf([0.025, 0.5, 0.975])]
    assert fit.table().loc["x"].to_numpy() == pytest.approx(truth, abs=0.03 * law.std())
    assert fit.time_ratios().loc["x", "p_below_1"] == pytest.approx(law.cdf(0), abs=0.005)
    for row in (0, 1):
        coef, inverse, df, scale = exact(np.delete(x, row, 0), np.delete(y, row))
        law = stats.t(df, x[row] @ coef, np.sqrt(scale * (1 + x[row] @ inverse @ x[row])))
        assert np.log(fit.cpo[row]) == pytest.approx(law.logpdf(y[row]) - y[row], abs=0.05)
        assert fit.pit[row] == pytest.approx(law.cdf(y[row]), abs=0.005)


@frailties
def test_row_order_and_threads_change_no_digit(frailty):
    fit = kidney_fit(frailty)
    with threadpool_limits(2):
        other = ol.bayes_aft(
            FORMULA, KIDNEY.sample(frac=1, random_state=1), "weibull", "id", frailty
        )
    assert str(other) == str(fit)
    assert other.table().equals(fit.table())
    assert other.cpo.sort_index().to_numpy() == pytest.approx(fit.cpo.to_numpy(), rel=1e-12)
    assert ol.compare([fit, other])["delta_lpml_se"].max() < 1e-9


@frailties
def test_no_unit_or_label_changes_a_time_ratio_by_default(frailty):
    changed = KIDNEY.assign(
        time=KIDNEY["time"] * 86_400, age=KIDNEY["age"] / 1e4 + 7, id=-KIDNEY["id"]
    )
    fit, other = kidney_fit(frailty), ol.bayes_aft(FORMULA, changed, "weibull", "id", frailty)
    rescaled = other.table().iloc[1:].mul([1e-4, 1], axis=0)
    pd.testing.assert_frame_equal(rescaled, fit.table().iloc[1:], rtol=1e-5)
    assert other.lpml + 58 * np.log(86_400) == pytest.approx(fit.lpml)


@pytest.mark.parametrize("terms", ["sex * age", "age + I(age**2)", "disease * log(age)"])
def test_no_origin_changes_a_product_or_a_power_by_default(terms):
    moved = KIDNEY["age"] * 1e30 if "log" in terms else KIDNEY["age"] + 2000
    fit, other = (
        ol.bayes_aft(f"Surv(time, status) ~ {terms}", KIDNEY.assign(age=age))
        for age in (KIDNEY["age"], moved)
    )
    gap = (other.table().iloc[-1] - fit.table().iloc[-1]) / fit.se.iloc[-1]
    assert gap.abs().max() < 0.02 and not other.cautions
    assert other.log_evidence == pytest.approx(fit.log_evidence, abs=0.01)


def test_a_stated_prior_is_on_the_raw_scale_and_for_its_term_alone():
    priors = ol.Priors(coef_variance={"age": 1e-10}, coef_mean={"age": 0.02})
    fit = ol.bayes_aft(FORMULA, KIDNEY, priors=priors)
    assert (fit.coef["age"], fit.se["age"]) == pytest.approx((0.02, 1e-5), rel=0.01)
    assert fit.se["sex"] > 0.3
    assert "prior decides much of the estimate for age" in fit.cautions[0].text
    assert "for age, normal with mean 0.02 and variance 1e-10; other coefficients" in str(fit)


@pytest.mark.parametrize("frailty", ["gamma", "gaussian"])
def test_random_draws_agree_with_the_marginals(frailty):
    fit = kidney_fit(frailty)
    draws = fit.draws(3000, seed=1)
    table = pd.concat([fit.table(), fit.hyperparameters()]).loc[draws.parameters.columns]
    assert ((draws.parameters.mean() - table["mean"]).abs() < 0.06 * table["sd"]).all()
    assert draws.pareto_k < 0.7 and draws.effective_size > 3000
    assert draws.parameters.equals(fit.draws(3000, seed=1).parameters)
    clusters = fit.frailty_table()
    assert ((draws.frailties.mean() - clusters["frailty"]).abs() < 0.1 * clusters["sd"]).all()
    assert (draws.frailties < clusters["lower"]).to_numpy().mean() == pytest.approx(
        0.025, abs=0.005
    )
    assert (draws.frailties > clusters["upper"]).to_numpy().mean() == pytest.approx(
        0.025, abs=0.005
    )
    longest_lived = fit.frailties.idxmin() if frailty == "gamma" else fit.frailties.idxmax()
    assert longest_lived == 21


@frailties
def test_predictions_agree_with_draws(frailty):
    fit, new = kidney_fit(frailty), pd.DataFrame({"age": [40], "sex": [2]})
    draws = fit.draws(3000).parameters
    location = (draws["Intercept"] + 40 * draws["age"] + 2 * draws["sex"]).to_numpy()

    def survival(time):
        w = (np.log(time) - location) / draws["sigma"].to_numpy()
        if frailty == "gaussian":
            z, weights = np.polynomial.hermite_e.hermegauss(40)
            spread = (draws["frailty_sd"] / draws["sigma"]).to_numpy()
            return weights @ np.exp(-np.exp(w - z[:, None] * spread)) / weights.sum()
        variance = draws["frailty_variance"].to_numpy() if frailty == "gamma" else 1e-9
        return (1 + variance * np.exp(w)) ** (-1 / variance)

    curves = fit.survival_curves(new, [0, 20, 300]).table().to_numpy()
    assert curves[0].tolist() == [1, 1, 1]
    for found, truth in zip(curves[1:], map(survival, (20, 300))):
        assert found[0] == pytest.approx(truth.mean(), abs=0.003)
        assert found[1:] == pytest.approx(
            np.quantile(truth, [0.025, 0.975]), abs=0.25 * truth.std()
        )
    median = fit.predict_median(new).iloc[0]
    below = [(survival(median[name]) < 0.5).mean() for name in ("lower", "estimate", "upper")]
    assert below == pytest.approx([0.025, 0.5, 0.975], abs=0.03)
    many = pd.concat([new] * 20).assign(id=range(20))
    times = np.concatenate([fit.draw_times(many, np.random.default_rng(k)) for k in range(200)])
    assert (times > 300).mean() == pytest.approx(curves[2, 0], abs=0.025)


@frailties
def test_a_saved_fit_predicts_the_same_and_holds_no_rows(frailty, tmp_path):
    named = KIDNEY.assign(id="patient" + KIDNEY["id"].astype(str))
    fit = ol.bayes_aft(FORMULA, named, "loglogistic", "id", frailty)
    path = ol.save(fit, tmp_path / "model.json")
    loaded = ol.load(path)
    assert "patient" not in path.read_text() and str(loaded) == str(fit)
    assert (
        loaded.survival_curves(named, [30, 200])
        .table()
        .equals(fit.survival_curves(named, [30, 200]).table())
    )
    assert loaded.predict_median(named).equals(fit.predict_median(named))
    with pytest.raises(ol.DataError, match="no patient rows"):
        loaded.row_checks()
    assert "patient21" not in ol.report(loaded, tmp_path / "loaded.html").read_text("utf-8")
    if frailty != "none":
        kept = ol.load(ol.save(fit, tmp_path / "ids.json", include_ids=True))
        assert kept.frailties.to_dict() == fit.frailties.to_dict()


def test_compare_ranks_by_lpml_with_the_error_of_each_difference():
    fits = [kidney_fit("none"), kidney_fit("gamma"), kidney_fit("none", "lognormal")]
    table = ol.compare(fits)
    assert table["lpml"].tolist() == sorted((fit.lpml for fit in fits), reverse=True)
    best = max(fits, key=lambda fit: fit.lpml)
    gaps = np.log(fits[0].cpo / best.cpo)
    assert table.loc[fits[0].title, "delta_lpml_se"] == pytest.approx(gaps.std() * np.sqrt(76))
    with pytest.raises(ol.DataError, match="cannot be compared"):
        ol.compare([fits[0], ol.aft(FORMULA, KIDNEY)])


def test_pooling_mixes_the_posteriors():
    shuffled = KIDNEY.assign(sex=np.roll(KIDNEY["sex"], 2))
    fits = [kidney_fit("gamma"), ol.bayes_aft(FORMULA, shuffled, "weibull", "id")]
    mixed = ol.pool(fits)
    means, sds = np.array([(fit.coef["sex"], fit.se["sex"]) for fit in fits]).T
    assert mixed.coef["sex"] == pytest.approx(means.mean())
    assert mixed.se["sex"] == pytest.approx(np.sqrt(np.mean(sds**2) + means.var()))
    lower = mixed.table().loc["sex", "lower"]
    below = np.mean([fit.marginals["sex"].probability_below(lower) for fit in fits])
    assert below == pytest.approx(0.025, abs=1e-3)
    each = [fit.predict_survival(KIDNEY[:3], [100]).to_numpy() for fit in fits]
    assert mixed.predict_survival(KIDNEY[:3], [100]).to_numpy() == pytest.approx(sum(each) / 2)
    assert mixed.lpml == pytest.approx(np.log(mixed.cpo).sum())
    average = (fits[0].frailties + fits[1].frailties) / 2
    assert mixed.frailties.to_numpy() == pytest.approx(average.to_numpy())
    assert mixed.draws(101).frailties.shape == (101, 38)


def test_a_row_censored_at_time_zero_says_nothing():
    extra = pd.concat([KIDNEY, KIDNEY[:1].assign(time=0, status=0)], ignore_index=True)
    fit, other = kidney_fit("gaussian"), ol.bayes_aft(FORMULA, extra, "weibull", "id", "gaussian")
    assert (other.cpo.iloc[-1], other.pit.iloc[-1]) == pytest.approx((1, 0), abs=1e-9)
    assert other.coef["sex"] == pytest.approx(fit.coef["sex"], abs=0.005)


def test_says_when_the_prior_decides():
    assert not kidney_fit("gamma").cautions
    two = ol.bayes_aft("Surv(time, status) ~ age", KIDNEY, "weibull", "sex")
    assert "2 clusters cannot identify a variance" in two.cautions[0].text
    spared = KIDNEY.assign(spared=(KIDNEY["status"] == 0) & (KIDNEY["time"] > 50))
    fit = ol.bayes_aft("Surv(time, status) ~ spared", spared)
    assert "prior decides much of the estimate for spared" in fit.cautions[0].text
    # The likelihood is flat above a few units, so the posterior is nearly the prior's upper half.
    assert fit.table()["upper"].iloc[1] == pytest.approx(2.26 * np.sqrt(1000), rel=0.03)


def test_says_when_a_reference_level_has_no_events():
    spared = KIDNEY.assign(status=KIDNEY["status"].where(KIDNEY["disease"] != "AN", 0))
    fit = ol.bayes_aft("Surv(time, status) ~ disease + age", spared)
    assert "disease[T.GN]" in fit.cautions[0].text and " age" not in fit.cautions[0].text


def test_no_sentence_for_a_term_that_cannot_change_alone():
    text = str(ol.bayes_aft("Surv(time, status) ~ age + I(age**2) + sex", KIDNEY))
    assert text.count("is associated with") == 1 and "more of sex is associated" in text


def test_without_a_cluster_every_output_says_that_there_is_no_frailty(tmp_path):
    fit = ol.bayes_aft(FORMULA, KIDNEY)
    assert fit.frailty == "none" and "no frailty" in str(fit) and "frailty's" not in str(fit)
    assert "was used, without a frailty" in ol.report(fit, tmp_path / "r.html").read_text("utf-8")


def test_the_summary_shows_reference_levels_and_plain_sentences():
    fit = ol.bayes_aft("Surv(time, status) ~ C(sex) + disease", KIDNEY)
    ratio = fit.time_ratios().loc["disease[T.GN]", "time_ratio"]
    assert "disease[AN] (reference)" in str(fit)
    change = f"{abs(ratio - 1) * 100:.2g}% {'longer' if ratio > 1 else 'shorter'}"
    assert f"{change} survival time" in str(fit).split("disease = GN")[1].splitlines()[0]


def test_randomised_pit_lies_above_the_pit_of_censored_rows_only():
    fit, event = kidney_fit("gamma"), KIDNEY["status"] == 1
    moved = fit.randomised_pit() - fit.pit
    assert (moved[event] == 0).all() and (moved[~event] > 0).all()
    assert fit.residuals().to_numpy() == pytest.approx(-np.log1p(-fit.pit.to_numpy()))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_to_arviz():
    pytest.importorskip("arviz")
    posterior = kidney_fit("gamma").to_arviz(200).posterior
    assert posterior["frailty"].shape == (1, 200, 38)
    assert float(posterior["sex"].mean()) == pytest.approx(kidney_fit("gamma").coef["sex"], abs=0.1)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_draws_keep_covariates_that_are_named_like_parameters():
    named = KIDNEY.rename(columns={"age": "draw", "sex": "sigma"})
    fit = ol.bayes_aft("Surv(time, status) ~ draw + sigma", named)
    draws = fit.draws(400)
    means = draws.parameters.mean()[["sigma", "sigma_"]].tolist()
    assert means == pytest.approx([fit.coef["sigma"], fit.sigma], abs=0.05)
    pytest.importorskip("arviz")
    assert list(draws.to_arviz().posterior) == ["Intercept", "draw_", "sigma", "sigma_"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ol.bayes_aft(FORMULA, KIDNEY, "gompertz"), "choose from"),
        (lambda: ol.bayes_aft(FORMULA, KIDNEY, frailty="gaussian"), "needs cluster"),
        (lambda: ol.bayes_aft(FORMULA + " + strata(disease)", KIDNEY), "no strata"),
        (lambda: ol.bayes_aft("Surv(time / 2, time, status) ~ age", KIDNEY), "right-censored"),
        (lambda: ol.bayes_aft(FORMULA, KIDNEY.replace({"time": {8: 0}})), "event at time 0"),
        (lambda: ol.bayes_aft(FORMULA, KIDNEY, priors={}), "ol.Priors"),
        (lambda: ol.bayes_aft(FORMULA, KIDNEY, priors=ol.Priors(coef_variance={"a": 1})), "'a'"),
        (lambda: ol.bayes_aft(FORMULA, KIDNEY, priors=ol.Priors(coef_mean=1)), "give both"),
        (lambda: ol.Priors(coef_variance=0), "positive"),
        (lambda: ol.Priors(frailty=(1, 0.01)), "PCPrior"),
        (lambda: ol.PCPrior(1, 1), "below 1"),
        (lambda: ol.GammaPrior(1, float("nan")), "positive"),
        (lambda: kidney_fit("none").frailties, "no frailty"),
        (lambda: kidney_fit("none").draws(0), "whole number"),
        (lambda: kidney_fit("none").table(95), "between 0 and 1"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ol.DataError, match=message):
        call()


@pytest.mark.parametrize("frailty", ["gamma", "gaussian"])
def test_the_frailty_parameter_is_a_variance_as_in_other_frailty_fits(frailty):
    fit = kidney_fit(frailty)
    variance = fit.hyperparameters(0.9).loc["frailty_variance"]
    assert fit.frailty_parameter == variance["mean"]
    assert fit.estimates().loc["frailty_parameter", "estimate"] == variance["mean"]
    assert fit.frailty_interval(0.9) == (variance["lower"], variance["upper"])


@pytest.mark.parametrize("seed", [-1, None, 0.5])
def test_a_seed_must_be_a_whole_number(seed):
    for call in (kidney_fit("gamma").draws, kidney_fit("gamma").randomised_pit):
        with pytest.raises(ol.DataError, match="seed"):
            call(seed=seed)


def test_more_frailties_than_memory_holds_are_refused(monkeypatch):
    monkeypatch.setattr("outlive.models.bayes.draws._MOST_FRAILTIES", 3800)
    with pytest.raises(ol.DataError, match="n is at most 100:"):
        kidney_fit("gamma").draws(101)


@frailties
def test_a_patient_gets_the_same_digits_alone_and_in_a_table(frailty):
    fit = kidney_fit(frailty)
    new = pd.DataFrame({"age": np.arange(300) % 140 / 2, "sex": 1 + (np.arange(300) > 200)})
    curves, medians = fit.survival_curves(new, [30, 0, 200]).table(), fit.predict_median(new)
    for row in (0, 99, 150, 299):
        alone = new.iloc[[row]]
        assert fit.survival_curves(alone, [30, 0, 200]).table().equals(curves.loc[[row]])
        assert fit.predict_median(alone).equals(medians.loc[[row]])


def test_limits_on_one_side_are_worded_from_the_smaller_change():
    fit = ol.bayes_aft("Surv(time, status) ~ I(-sex)", KIDNEY)
    lower, upper = 100 * (1 - fit.time_ratios().iloc[1][["lower", "upper"]])
    assert f"interval {upper:.0f}% to {lower:.0f}% shorter;" in " ".join(str(fit).split())
