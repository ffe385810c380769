import numpy as np
import pandas as pd
import pytest

import paribus as pb
from paribus.fairness.rules import CONSTRAINTS

NAMES = ["</script><b>a", "b & c"]
ROLES = {"label": "y", "score": "s", "groups": "g"}


def people(n, digits):
    rng = np.random.default_rng(0)
    g, y = rng.integers(2, size=n), rng.integers(2, size=n)
    s = np.clip(np.round(g + y * (1.5 + g) + rng.normal(size=n) * 1.5, digits), -1, 5)
    return pd.DataFrame({"g": np.array(NAMES)[g], "y": y, "s": s})


DATA = people(4000, 0)


def assert_shows(page, chance, earned):
    """The page has the rates and the profit of selecting each row with this chance."""
    for panel, name in zip(page.locator(".explorer .group").all(), NAMES, strict=True):
        own, y = chance[DATA.g == name], DATA.y[DATA.g == name]
        shown = [float(text.rstrip("%")) / 100 for text in panel.locator("dd").all_inner_texts()]
        expected = [
            own.mean(),
            own[y == 1].mean(),
            own[y == 0].mean(),
            own[y == 1].sum() / own.sum(),
        ]
        assert shown == pytest.approx(expected, abs=5.1e-4)
        assert panel.locator("strong").inner_text() == name
    assert float(page.locator(".totals strong").inner_text()) == pytest.approx(
        earned(chance), rel=6e-4
    )


def test_the_explorer_agrees_with_python_by_button_keyboard_and_mouse(page, tmp_path):
    def fit(constraint):
        return pb.fit_thresholds(DATA, **ROLES, constraint=constraint, profit={"tp": 3, "fp": -5})

    def profit(chance):
        return np.mean(chance * np.where(DATA.y, 3, -5))

    def plain(first, second):
        return 1.0 * (DATA.s >= np.where(DATA.g == NAMES[0], first, second))

    trouble = []
    page.on("pageerror", trouble.append)
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or trouble.append(r.url))
    page.goto(fit("equalised_odds").report(tmp_path / "r.html").as_uri())
    assert_shows(page, fit("equalised_odds").probabilities(DATA), profit)
    for constraint, name in CONSTRAINTS.items():
        page.get_by_role("button", name=name).press("Enter")
        assert_shows(page, fit(constraint).probabilities(DATA), profit)

    first, second = page.get_by_role("slider").all()
    for key in ("Home", "ArrowRight", "ArrowRight", "ArrowRight"):  # everyone, -1, 0, 1
        first.press(key)
    for key in ("End", "ArrowLeft", "ArrowLeft"):  # no one, 5, 4
        second.press(key)
    assert_shows(page, plain(1, 4), profit)
    assert second.get_attribute("aria-valuetext") == "from 4"
    assert page.locator("button[aria-pressed=true]").count() == 0

    chart = page.locator(".explorer svg").nth(1)
    chart.hover()
    box = chart.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.625, box["y"] + 5, steps=3)
    page.mouse.up()
    assert_shows(page, plain(1, 3), profit)
    assert trouble == []


def test_a_measurement_opens_at_its_own_threshold_and_fits_a_phone(page, tmp_path):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(
        pb.measure_fairness(DATA, **ROLES, threshold=1.5).report(tmp_path / "r.html").as_uri()
    )
    assert_shows(page, 1.0 * (DATA.s >= 1.5), lambda chosen: np.mean(chosen == DATA.y))
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_outcomes_are_exact_only_over_runs_of_ten_people():
    data = people(300, 6)
    explorer = pb.fit_thresholds(data, **ROLES).explorer
    for group in explorer["groups"]:
        own, exact = data[data.g == group["name"]], group["exact"] == 1
        above = own.s.to_numpy() >= np.r_[-np.inf, explorer["stops"], np.inf][:, None]
        selected, positives = above.sum(axis=1), above @ own.y.to_numpy()
        assert 300 * (group["positives"] + group["negatives"]) == pytest.approx(selected)
        assert np.diff(np.unique(selected[exact])).min() >= 10
        between = np.interp(selected, selected[exact][::-1], positives[exact][::-1])
        assert 300 * group["positives"] == pytest.approx(between)


def test_a_small_group_opens_at_the_figures_of_the_tables(page, tmp_path):
    data = pd.concat([DATA, DATA[:18].assign(g="few")])
    result = pb.measure_fairness(data, **ROLES, threshold=3)
    page.goto(result.report(tmp_path / "r.html").as_uri())
    shown = page.locator(".explorer .group").last.locator("dd").all_inner_texts()
    names = ("selection_rate", "tpr", "fpr", "ppv")
    assert shown == [f"{result.metric(name, 'few').estimate:.1%}" for name in names]
