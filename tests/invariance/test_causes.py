import json
from itertools import combinations

import numpy as np
import pytest
from scipy import stats

import paribus as pb
from benchmarks.invariance_designs import confounded, random_study, stacked, textbook
from benchmarks.invariance_real import sachs


def find(table, outcome="Y", **options):
    return pb.find_invariant_causes(table, outcome=outcome, environment="site", **options)


def test_textbook_causes_and_coefficients():
    result = find(textbook(["e1", "e2"]))
    assert result.status == "causes found"
    assert result.causes == {"X2", "X4"}
    assert result.accepted_sets == [{"X2", "X4"}, {"X2", "X4", "X5"}]
    for name, truth in (("X2", -1), ("X4", 1)):
        low, high = result.intervals[name]
        assert truth - 0.2 < low < truth < high < truth + 0.2


def test_differing_slopes_are_seen():
    for seed in range(10):
        assert find(textbook(["e1", "e2"], seed=seed)).p_value_of(["X2", "X5"]) < 0.01


def test_alike_environments_name_no_cause():
    result = find(textbook(["e1", "e3"]))
    assert result.status == "too alike"
    assert {"X3"} in result.accepted_sets
    assert not result.causes
    assert "too alike" in repr(result)


def test_an_environment_that_moves_the_outcome_rejects_the_model():
    table = textbook(["e1", "e3"])
    table.pop("X3")
    result = find(table | {"Y": table["Y"] + table["site"]})
    assert (result.status, result.causes, result.accepted_sets) == ("no invariant set", set(), [])
    assert set(result.p_values.values()) == {1.0}


def refitted(table, outcome, names):
    """The linear test and its coefficient intervals, by plain regressions on the rows."""
    y, site = table[outcome], table["site"]
    x = np.column_stack([np.ones(len(y)), *(table[name] for name in names)])
    inside = [site == code for code in np.unique(site)]

    def fit(matrix, target):
        beta, _, rank, _ = np.linalg.lstsq(matrix, target)
        return np.sum((target - matrix @ beta) ** 2), len(target) - rank, beta

    def f_test(narrow, wide):
        extra = narrow[1] - wide[1]
        return stats.f.sf((narrow[0] - wide[0]) / extra / (wide[0] / wide[1]), extra, wide[1])

    pooled, common = fit(x, y), fit(np.column_stack([x, *inside[1:]]), y)
    squares, freedom = np.array([fit(x[rows], y[rows])[:2] for rows in inside]).T
    bartlett = freedom.sum() * np.log(squares.sum() / freedom.sum())
    bartlett -= freedom @ np.log(squares / freedom)
    bartlett /= 1 + (np.sum(1 / freedom) - 1 / freedom.sum()) / (3 * (len(inside) - 1))
    residuals = [r - r.mean() for r in ((y - x @ pooled[2])[rows] for rows in inside)]
    kurtosis = sum(np.sum(r**4) for r in residuals) / sum(
        len(r) * r.var() ** 2 * (len(r) - 1) / (len(r) + 1) for r in residuals
    )
    each = [f_test(pooled, common), stats.chi2.sf(bartlett / max((kurtosis - 1) / 2, 1), 2)]
    each += [f_test(common, (squares.sum(), freedom.sum()))] if names else []
    errors = np.sqrt(np.diag(np.linalg.inv(x.T @ x)) * pooled[0] / pooled[1])
    margins = stats.t.ppf(0.975, pooled[1]) * errors
    ends = zip(names, (pooled[2] - margins)[1:], (pooled[2] + margins)[1:], strict=True)
    return 1 - (1 - min(each)) ** len(each), {name: (low, high) for name, low, high in ends}


@pytest.mark.parametrize(("seed", "n"), [(0, 60), (1, 60), (2, 8), (3, 300)])
def test_gram_matrices_agree_with_refitting_every_set(seed, n):
    table, outcome, _ = random_study(seed, n_predictors=5, n=n, noise="heavy")
    result = find(table, outcome)
    accepted = {}
    for size in range(6):
        for names in combinations(result.predictors, size):
            p_value, intervals = refitted(table, outcome, names)
            assert result.p_value_of(names) == pytest.approx(p_value, abs=1e-7)
            if p_value > 0.05:
                accepted[frozenset(names)] = intervals
    assert set(result.accepted_sets) == set(accepted)
    assert set(result.minimal_sets) == {s for s in accepted if not any(t < s for t in accepted)}
    for name in result.predictors:
        ends = [intervals.get(name, (0, 0)) for intervals in accepted.values()]
        assert result.intervals[name] == pytest.approx((np.min(ends), np.max(ends)))


def test_blocks_of_a_large_search_agree_with_refitting():
    table, outcome, _ = random_study(0, n_predictors=16, n=150)
    result = find(table, outcome)
    assert result.n_tested == 2**16
    for names in result.accepted_sets[:: result.n_accepted // 10]:
        assert result.p_value_of(names) == pytest.approx(refitted(table, outcome, sorted(names))[0])


@pytest.mark.parametrize(
    "design",
    [{"noise": "skewed"}, {"noise": "heavy"}, {"kind": "binary"}, {"kind": "clustered"}],
    ids=str,
)
def test_the_true_set_is_rejected_at_the_stated_rate(design):
    cluster = np.arange(600) // 5 if design.get("kind") == "clustered" else None
    p_values = []
    for seed in range(120):
        table, outcome, parents = random_study(seed, n_predictors=2, **design)
        p_values.append(find(table, outcome, cluster=cluster).p_value_of(parents))
    assert np.mean(np.array(p_values) <= 0.05) <= 0.1
    assert 0.35 < np.mean(p_values) < 0.68


def yes_or_no(n=1500):
    rng = np.random.default_rng(0)

    def environment(shift):
        dose = rng.normal(shift, 1, n)
        ill = dose + rng.logistic(size=n) > 0
        return {
            "dose": dose,
            "symptom": ill + rng.normal(-shift, 1, n),
            "Y": np.where(ill, "yes", "no"),
        }

    return stacked([environment(0), environment(1)])


def test_logistic_interval_matches_scikit_learn():
    from sklearn.linear_model import LogisticRegression

    table = yes_or_no()
    result = find(table)
    assert result.accepted_sets == [{"dose"}]
    fit = LogisticRegression(C=1e9, tol=1e-10).fit(table["dose"][:, None], table["Y"])
    assert np.mean(result.intervals["dose"]) == pytest.approx(fit.coef_[0, 0], abs=1e-4)
    assert np.mean(find(table, positive="no").intervals["dose"]) == pytest.approx(
        -fit.coef_[0, 0], abs=1e-4
    )


def test_a_predictor_that_separates_the_outcome_breaks_nothing():
    table = yes_or_no(200)
    result = find(table | {"copy": (table["Y"] == "yes") + 0.01 * table["dose"]})
    assert {"copy"} in result.accepted_sets
    assert result.status == "too alike"


def curved(n=400):
    rng = np.random.default_rng(0)

    def environment(shift):
        x = rng.normal(shift, 1, n)
        y = x**2 + rng.normal(0, 0.5, n)
        return {"x": x, "child": y + rng.normal(shift, 0.5, n), "Y": y}

    return stacked([environment(0), environment(1)])


def test_a_curve_needs_the_nonlinear_test():
    table = curved()
    assert find(table).status == "no invariant set"
    result = find(table, test="nonlinear", alpha=0.001, n_jobs=1)
    assert result.causes == {"x"}
    assert result.n_tested == 3  # the pair holds the one cause, so it cannot change the answer
    with pytest.raises(pb.DataError, match="exhaustive"):
        result.p_value_of(["x", "child"])


def test_the_nonlinear_test_sees_opposite_slopes():
    from sklearn.linear_model import LinearRegression

    rng = np.random.default_rng(0)
    x, site = rng.normal(size=600), np.arange(600) % 2
    table = {"x": x, "site": site, "Y": (site - 0.5) * x + rng.normal(size=600)}
    assert (
        find(
            table, test="nonlinear", learner=LinearRegression(), exhaustive=True, n_jobs=1
        ).p_value_of("x")
        < 1e-6
    )


def test_a_confounded_cause_has_a_confidence_set_in_two_pieces():
    table = confounded()
    assert find(table).status == "no invariant set"
    result = find(table, hidden=True)
    assert result.causes == {"X1"}
    first, second = result.confidence_sets["X1"]
    assert 0 < first[0] < 2 < first[1] < 2.2 < second[0] < 2.4 < second[1]


def test_hidden_confidence_sets_match_a_scan_of_both_coefficients():
    from paribus.invariance.hidden import Inversion
    from paribus.invariance.problem import pose, read_roles

    rng = np.random.default_rng(1)

    def environment(first, second, n=400):
        hidden = rng.normal(size=n)
        a, b = hidden + rng.normal(first, 1, n), hidden + rng.normal(second, 1, n)
        return {"a": a, "b": b, "Y": 1.5 * a + 2 * hidden + rng.normal(size=n)}

    table = stacked([environment(0, 0), environment(2, 0), environment(0, 2)])
    result = find(table, hidden=True)
    assert result.causes == {"a"}
    assert result.accepted_sets == [{"a"}, {"a", "b"}]
    dataset, _, names = read_roles(table, {"outcome": "Y", "environment": "site"}, None)
    inversion = Inversion(pose(dataset, "Y", "site", names, None), 0.05, 0)
    grid = np.stack(np.meshgrid(np.linspace(0, 3, 301), np.linspace(-1.5, 1.5, 301)), -1).reshape(
        -1, 2
    )
    scale = inversion.problem.design.scale
    statistics = np.sum(inversion.departures(grid * scale[:2] / scale[2]) ** 2, axis=1)
    for name, values in zip("ab", grid[statistics <= inversion.critical].T, strict=True):
        assert result.intervals[name] == pytest.approx((values.min(), values.max()), abs=0.015)


def test_hidden_confidence_set_is_unbounded_when_nothing_moves():
    rng = np.random.default_rng(0)
    table = {"x": rng.normal(size=400), "Y": rng.normal(size=400), "site": np.arange(400) % 2}
    assert find(table, hidden=True).confidence_sets == {"x": [(-np.inf, np.inf)]}


def test_screening_keeps_causes_that_a_near_copy_hides_and_says_so():
    table, rng = textbook(["e1", "e2"]), np.random.default_rng(0)
    result = find(table | {f"noise{j}": rng.normal(size=2000) for j in range(70)}, max_predictors=8)
    assert result.causes == {"X2", "X4"}
    assert len(result.screened_out) == 66
    assert "if screening kept every cause" in " ".join(repr(result).split())


@pytest.mark.parametrize("options", [{}, {"hidden": True}, {"positive": 1}], ids=str)
def test_counts_are_repeated_rows(options):
    table = {name: values.round() for name, values in textbook(["e1", "e3"], n=60).items()}
    counts = np.arange(120) % 3 + 1
    repeated = {name: values.repeat(counts) for name, values in table.items()}
    options = options | {"predictors": ["X2", "X4"]}
    folded, unfolded = find(table, counts=counts, **options), find(repeated, **options)
    assert folded.p_values == pytest.approx(unfolded.p_values, abs=1e-4)


def test_clusters_undo_copied_rows_and_the_scale_of_weights_never_matters():
    table = textbook(["e1", "e2"], n=150)
    once = find(table, weights=np.full(300, 7.0))
    copies = find({k: v.repeat(4) for k, v in table.items()}, cluster=np.arange(1200) // 4)
    assert copies.p_values == pytest.approx(once.p_values)
    assert copies.intervals["X4"] == pytest.approx(once.intervals["X4"])


def test_units_and_order_never_matter():
    table = textbook(["e1", "e2"])
    changed = dict(reversed(table.items())) | {
        "X4": 1e9 + 1e6 * table["X4"],
        "Y": 1e-8 * table["Y"],
    }
    assert find(changed).p_values == pytest.approx(find(table).p_values, abs=1e-6)
    assert find(yes_or_no(), n_jobs=1).to_dict() == find(yes_or_no(), n_jobs=2).to_dict()


def test_labels_copies_constants_and_gaps():
    rng = np.random.default_rng(0)
    site = np.arange(900) % 3
    grade = np.minimum(rng.poisson(0.5 + site), 2)
    x = rng.normal(site)
    table = {"site": site, "grade": np.array(["a", "b", "c"])[grade], "one": np.ones(900)}
    table |= {"x": x, "twin": 2 * x, "Y": np.array([0, 3, 1])[grade] + x + rng.normal(size=900)}
    table["Y"][:5] = np.nan
    result = find(table)
    assert result.causes == {"grade"}
    assert result.minimal_sets == [{"grade", "twin"}, {"grade", "x"}]
    assert result.intervals["x"] == (-np.inf, np.inf)
    assert result.intervals["grade = b"][0] < 3 < result.intervals["grade = b"][1]
    assert result.notes == (
        "Dropped 5 rows with no value for 'Y'.",
        "Left out 'one', with one value in every row.",
    )


def test_an_outcome_with_no_noise():
    table = textbook(["e1", "e2"])
    assert find(table | {"Y": table["X4"] - table["X2"]}).causes == {"X2", "X4"}


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"site": np.zeros(200)}, {}, "one environment"),
        ({"site": np.arange(200)}, {}, "Cut it into"),
        ({"Y": np.ones(200)}, {}, "one value"),
        ({"Y": np.array(["a", "b", "c", "d"] * 50)}, {}, "positive="),
        ({}, {"predictors": ["X4", "Y"]}, "another role"),
        ({}, {"predictors": ["x4"]}, "Did you mean 'X4'"),
        ({}, {"alpha": 5}, "alpha"),
        ({}, {"max_predictors": 40}, "doubles"),
        ({}, {"hidden": True, "weights": np.ones(200)}, "hidden=True needs"),
        ({}, {"cluster": np.arange(200) // 50}, "2 clusters"),
    ],
)
def test_refusals(change, options, message):
    with pytest.raises(pb.ParibusError, match=message):
        find(textbook(["e1", "e2"], n=100) | change, **options)


def test_report_and_plot(tmp_path):
    table = textbook(["e1", "e2"])
    result = find(table | {"site": np.array(["<b>north", "south"])[table["site"]]})
    assert json.loads(json.dumps(result.to_dict()))["causes"] == ["X2", "X4"]
    assert len(result.plot().axes) == 3
    assert "<b>north" not in result.report(tmp_path / "causes.html").read_text("utf-8")


def test_sachs_rejects_the_model_as_the_r_package_does(shared):
    table = sachs(shared)
    for name in ("Akt", "Erk", "Mek", "Raf", "PIP2"):
        result = pb.find_invariant_causes(table, outcome=name, environment="condition", alpha=0.01)
        assert result.status == "no invariant set"


def test_another_name_for_the_environment_is_no_cause():
    table = textbook(["e1", "e3"])
    table |= {"town": np.array(["north", "south"])[table["site"]], "Y": table["Y"] + table["site"]}
    result = find(table, predictors=["X2", "X4", "town"])
    assert result.status == "no invariant set"
    assert "only renames 'site'" in result.notes[0]


def test_weights_leave_power_among_many_small_environments():
    rng, site = np.random.default_rng(0), np.arange(1200) % 40
    x = rng.normal(rng.normal(size=40)[site])
    table = {"site": site, "x": x, "Y": x + rng.normal(size=1200)}
    assert find(table, weights=rng.uniform(1, 2, 1200)).causes == {"x"}


def test_a_line_of_totals_is_no_environment():
    table = textbook(["e1", "e2"])
    totals = {name: np.append(values, values.sum()) for name, values in table.items()}
    result = find(totals | {"site": np.append(np.array(["a", "b"])[table["site"]], "Total")})
    assert result.p_values == find(table).p_values
    assert "'Total'" in result.notes[0]
