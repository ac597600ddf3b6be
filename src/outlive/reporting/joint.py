"""The pages of mixed and joint models, and the figures that the joint study shares with them."""

from functools import partial

from outlive.models.joint.accuracy.result import MEASURES, LandmarkAccuracy
from outlive.models.joint.base import JointFit
from outlive.models.joint.latent.result import LatentFit
from outlive.models.joint.latent.table import ClassTable
from outlive.models.joint.marker_fit import MarkerFit
from outlive.models.joint.mixed import MixedFit
from outlive.models.joint.shared.result import LINKS, SharedFit
from outlive.plot import joint, joint_checks
from outlive.reporting.document import Document, Figure, Item, Section
from outlive.reporting.general import forest_figures
from outlive.results.table import format_value

_SMALL = (6.4, 2.9)


def mixed_page(fit: MixedFit, include_ids: bool = False) -> Document:
    """The estimates and the residuals."""
    methods = f"{_marker_methods(fit)} It was fitted by maximum likelihood (not REML). {_ERRORS}"
    return _page(fit, [], methods)


def shared_page(fit: SharedFit, include_ids: bool = False) -> Document:
    """The estimates, led by the association, and the residuals."""
    ratios = fit.hazard_ratios().filter(regex="^association", axis=0)
    effects = [
        "{} {} ({} to {})".format(name, *map(format_value, row[["hazard_ratio", "lower", "upper"]]))
        for name, row in ratios.iterrows()
    ]
    lead = f"Hazard ratios for one unit of {LINKS[fit.association]}: {'; '.join(effects)}."
    methods = (
        f"{_marker_methods(fit)} {_hazard_methods(fit)} The baseline was {fit.baseline.label}, and "
        f"the log hazard was linear in {LINKS[fit.association]}. The joint likelihood was "
        "maximised, with adaptive Gauss-Hermite quadrature over the random effects; refining it "
        f"moved the log-likelihood by {fit.quadrature_error:.1g}. {_ERRORS}"
    )
    return _page(fit, forest_figures(fit, "Hazard ratios"), methods, lead)


def latent_page(fit: LatentFit, include_ids: bool = False) -> Document:
    """The estimates, each class's curves, and the residuals."""
    methods = (
        f"{_marker_methods(fit)} {_hazard_methods(fit)} Both depended on a latent class, of which "
        f"there were {fit.classes}, and were independent within it. The joint likelihood was "
        f"maximised from {fit.n_starts} starts, of which {fit.n_at_best} reached the maximum. "
        f"{_ERRORS}"
    )
    return _page(fit, [*class_figures(fit), *forest_figures(fit, "Hazard ratios")], methods)


def class_table_page(table: ClassTable, include_ids: bool = False) -> Document:
    """The choice of the number of classes, and then the page of the chosen fit."""
    chosen = latent_page(table.best)
    sections = [Section(table.title, table.summary()), *chosen.sections]
    return Document(table.title, sections, subtitle=chosen.title, methods=chosen.methods)


def accuracy_page(accuracy: LandmarkAccuracy, include_ids: bool = False) -> Document:
    """The tables, led by the mean AUC, and a figure for each measure."""
    lead, *blocks = accuracy.summary()
    sections = [Section("Results", [*accuracy_figures(accuracy), *blocks])]
    return Document(accuracy.title, sections, lead=str(lead))


def class_figures(fit: LatentFit) -> list[Figure]:
    """Each class's marker and survival, and its incidence of each competing cause."""
    note = "At the mean of the covariates, with 95% bands."
    survival = partial(joint.class_survival, fit)
    return [
        Figure("Marker by class", partial(joint.class_trajectories, fit), note),
        Figure("Survival by class", survival, note),
        *(
            Figure(f"Incidence of cause {cause} by class", partial(survival, cause=cause), note)
            for cause in (fit.causes if len(fit.causes) > 1 else ())
        ),
    ]


def accuracy_figures(accuracy: LandmarkAccuracy) -> list[Figure]:
    """Each measure by landmark."""
    note = f"Predictions are {accuracy.validation}. Bars are {accuracy.level * 100:g}% intervals."
    return [
        Figure(f"{name} by landmark", partial(joint.landmark_auc, accuracy, measure=key), note)
        for key, name in MEASURES.items()
        if accuracy.estimates.loc[key, "estimate"].notna().any()
    ]


def diagnostic_figures(fit: MarkerFit) -> list[Figure]:
    """The residual plots; none for a loaded model, which holds no readings."""
    if fit.visits is None:
        return []
    against_fitted = partial(joint_checks.marker_residuals, fit)
    parts = [
        (
            "Marginal residuals",
            partial(against_fitted, kind="marginal"),
            "Readings less the population's mean. Subjects who leave early can make these drift "
            "from zero even under the right model.",
        ),
        (
            "Conditional residuals",
            against_fitted,
            "Readings less the subject's own trajectory. A funnel calls for a transformation.",
        ),
        (
            "Normal plot of conditional residuals",
            partial(joint_checks.marker_qq, fit),
            "Points that leave the line at the ends show heavier tails than the model assumes.",
        ),
    ]
    if isinstance(fit, JointFit):
        note = "Events seen less events expected. The means should stay near zero."
        parts.append(("Martingale residuals", partial(joint_checks.martingale, fit), note))
    return [Figure(*part, size=_SMALL) for part in parts]


_ERRORS = "Standard errors come from the observed information."


def _page(fit: MarkerFit, figures: list[Figure], methods: str, lead: str = "") -> Document:
    formula, counts, *blocks = fit.summary()
    results: list[Item] = [*blocks, *figures]
    sections = [
        Section("Data", [counts]),
        Section("Results", results),
        Section("Checks", diagnostic_figures(fit)),
    ]
    return Document(fit.title, sections, subtitle=str(formula), lead=lead, methods=methods)


def _marker_methods(fit: MarkerFit) -> str:
    layout = fit.layout
    return (
        f"{layout.marker_name} was described by a linear mixed model with normal errors and "
        f"correlated random effects ({', '.join(layout.z_names)}), from {fit.n_readings:,} "
        f"readings of {fit.n:,} subjects."
    )


def _hazard_methods(fit: JointFit) -> str:
    if len(fit.causes) > 1:
        return f"Each of {len(fit.causes)} competing causes had a proportional hazards model."
    return "The event had a proportional hazards model."
