"""The three rules of Pearl's (1995) do-calculus, as checks on a graph."""

from paribus.errors import GraphError, check_choice, listing
from paribus.graphs import Graph
from paribus.graphs.edges import Names


def rule_applies(
    graph: Graph, rule: int, outcome: Names, nodes: Names, *, do: Names = (), given: Names = ()
) -> bool:
    """Whether a rule may be applied to `nodes` (z) in P(outcome | do(x), w).

    1. An observation may be dropped: P(y | do(x), z, w) = P(y | do(x), w).
    2. An action may become an observation: P(y | do(x), do(z), w) = P(y | do(x), z, w).
    3. An action may be dropped: P(y | do(x), do(z), w) = P(y | do(x), w).

    These are the whole population's probabilities; a selected node counts only if it is `given`.
    """
    check_choice("rule", rule, (1, 2, 3))
    if graph.kind != "dag":
        raise GraphError("The do-calculus needs a graph whose edges are all -> or <->.")
    x, z, w = graph.known(do), graph.known(nodes), graph.known(given)
    if both := x & w:
        raise GraphError(f"{listing(sorted(both))} cannot be both set and observed.")
    changed = graph.without_arrows(into=x)
    if rule == 2:
        changed = changed.without_arrows(out_of=z)
    elif rule == 3:
        changed = changed.without_arrows(into=z - changed.ancestors(w))
    return changed.d_separated(outcome, z, x | w, selection=False)
