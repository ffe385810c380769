import numpy as np
import pytest

import paribus as pb


def chains(n_columns, seed=0, rows=1000):
    """Separate linear chains of three, and their links."""
    rng, table, links = np.random.default_rng(seed), {}, set()
    for k in range(n_columns // 3):
        a, b, c = (f"{letter}{k}" for letter in "abc")
        table |= dict(zip((a, b, c), rng.normal(size=(3, rows)).cumsum(0), strict=True))
        links |= {frozenset((a, b)), frozenset((b, c))}
    return table, links


def links_of(found):
    return {frozenset((a, b)) for a, _, b in found.graph.edges}


def with_u_shape(table):
    return table | {"u": table["a0"] ** 2 + np.random.default_rng(9).normal(size=1000)}


def test_a_wide_linear_table_is_checked_and_kept_linear():
    table, links = chains(120)
    found = pb.discover(table)
    assert (found.method, found.checks[0].verdict, found.notes) == ("score", "supports", ())
    assert len(links_of(found) ^ links) <= 1


def test_one_curve_among_many_columns_is_found():
    table, _ = chains(42)
    found = pb.discover(with_u_shape(table), alpha=0.001)
    assert found.method == "pc"
    assert {link for link in links_of(found) if "u" in link} == {frozenset(("a0", "u"))}


def test_a_curved_table_too_wide_for_flexible_tests_is_refused_with_the_ways_out():
    table = with_u_shape(chains(120)[0])
    with pytest.raises(pb.NotEstimable, match=r"'u' are dependent.*columns=.*method='score'"):
        pb.discover(table)
    assert pb.discover(table, method="score").checks[0].verdict == "cannot tell"


def test_an_invented_link_is_noticed_among_many_weak_true_ones():
    table, rng = chains(120, rows=3000)[0], np.random.default_rng(1)
    for k in range(20):
        table[f"c{k}"] = table[f"c{k}"] + 0.2 * table[f"a{k}"]
    for name in "uv":
        table[name] = table["a39"] + np.abs(table["a39"]) + 0.7 * rng.normal(size=3000)
    assert frozenset("uv") in links_of(pb.discover(table, method="score"))
    with pytest.raises(pb.NotEstimable, match="'u' and 'v' seem dependent given 'a39'"):
        pb.discover(table)


def test_a_code_that_hides_a_column_of_a_wide_table_is_mended_by_ranks():
    table, links = chains(120)
    table["c0"][5] = 1e6
    found = pb.discover(table)
    assert "normal scores" in found.notes[-1]
    assert frozenset(("b0", "c0")) in links_of(found)
    assert len(links_of(found) ^ links) <= 1
