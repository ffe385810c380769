"""The ways to identify an effect, from the easiest to estimate to the most general."""

from collections.abc import Iterator
from dataclasses import dataclass

from paribus.graphs import Graph
from paribus.graphs.adjustment import Question, optimal_adjustment
from paribus.graphs.designs import front_door_sets
from paribus.graphs.search import PARENTS, SIBLINGS, Index, NodeSet, members, single
from paribus.identification.districts import Factors, Route, districts
from paribus.identification.estimand import Estimand
from paribus.identification.expression import Probability, Product
from paribus.identification.query import Query


def by_adjustment(query: Query, question: Question) -> Estimand | None:
    """Σ P(y | x, z) P(z), with part of P(z) from external data where the sample's would mislead.

    That part must separate the outcome from selection (Correa, Tian and Bareinboim 2018) and from
    the differences between populations (Pearl and Bareinboim 2014).
    """
    index = question.index
    given = index.set_of(query.given)
    if given & index.descendants(question.treatment):
        return None
    for outside in _standardising_sets(query, question, given):
        found = optimal_adjustment(question, include=given | outside)
        if found is None:
            continue
        x, y, w = map(frozenset, (query.treatments, query.outcomes, query.given))
        external = index.names(outside) - w
        formula = Product.of(
            Probability(y, x | found.nodes),
            Probability(found.nodes - external - w, external | w),
            Probability(external, w, external=True),
        ).summed(found.nodes - w)
        plain = not (external or w)
        return Estimand(
            query,
            "adjustment",
            formula,
            found.nodes,
            standardise=external,
            optimal=found.optimal and plain,
        )
    return None


def _standardising_sets(query: Query, question: Question, given: NodeSet) -> Iterator[NodeSet]:
    index, x, y = question.index, question.treatment, question.outcome
    selected = 0 if query.population == "selected" else question.selected
    differs = index.set_of(query.differs) & ~x

    def enough(known: NodeSet) -> bool:
        if selected and not question.selection_ignorable(known):
            return False
        return not differs or not _meets_difference(index, y, x, known, differs)

    if enough(given):
        yield 0
    allowed = index.set_of(query.external) & question.allowed & ~index.descendants(x)
    if given & ~allowed:
        return
    widest = allowed & index.ancestors(x | y | selected | given) | given
    if widest != given and enough(widest):
        fewest = widest
        for node in members(widest ^ given):
            if enough(fewest ^ single(node)):
                fewest ^= single(node)
        yield fewest
        yield widest


def _meets_difference(
    index: Index, outcome: NodeSet, treatment: NodeSet, known: NodeSet, differs: NodeSet
) -> bool:
    """Whether, once the treatment is set, the outcome depends on a new parent of these nodes."""
    unset = index.everything ^ treatment
    ancestors = index.ancestors(outcome | known, within=unset)
    side = index.reach(outcome, blocked=known, within=ancestors)
    # The new parent shares a family with each node that it points to, and with its district.
    family = index.adjacent(index.reach(differs & ancestors, SIBLINGS, within=ancestors), PARENTS)
    return bool(side & family & ~known)


def by_front_door(query: Query, question: Question) -> Estimand | None:
    """Pearl's front-door formula, within levels of the earlier causes if that is needed."""
    if query.given or query.differs or question.selected:
        return None
    index, treatment, outcome = question.index, question.treatment, question.outcome
    if len(query.treatments) > 1:
        return None
    relevant = index.ancestors(outcome) & ~question.graph.latent_set & ~outcome
    for covariates in dict.fromkeys([0, relevant & ~index.descendants(treatment)]):
        door = next(front_door_sets(question, relevant, covariates), None)
        if door:
            covariates &= index.reach(
                treatment | door | outcome, blocked=covariates, within=index.ancestors(outcome)
            )
            x, y, m, w = map(index.names, (treatment, outcome, door, covariates))
            effect = Product.of(Probability(y, x | m | w), Probability(x, w)).summed(x)
            formula = (Product.of(Probability(w), Probability(m, x | w)) * effect).summed(m | w)
            return Estimand(query, "front door", formula, adjustment=w, mediators=m)
    return None


@dataclass(frozen=True)
class Obstacle:
    """A district whose factor no source gives: `nodes` show why."""

    reason: str
    """`"hedge"`, `"selection"` or `"difference"`; `"selected"` if only adjustment was tried."""
    district: frozenset[str]
    nodes: frozenset[str]


@dataclass(frozen=True)
class Plan:
    """A route to each factor of P(outcomes, conditions | do(...))."""

    routes: list[tuple[Factors, Route]]
    summed: frozenset[str]
    conditional: bool


def plan(query: Query) -> Plan | Obstacle:
    """Run ID, or IDC for a conditional effect, on the graph alone.

    Each factor is taken from the data if its mechanisms are shared and selection can be undone,
    and otherwise from the external data (Bareinboim and Pearl 2012).
    """
    graph = query.graph.latent_projection()
    index = graph.index
    x, y, w = (index.set_of(n) for n in (query.treatments, query.outcomes, query.given))
    for node in members(w):  # The do-calculus's second rule turns observations into actions.
        if _acts_as_set(index, y, x, w, single(node)):
            x, w = x | single(node), w ^ single(node)
    needed = index.ancestors(y | w, within=index.everything ^ x)
    wanted = index.names(y | w)
    study = graph.without_arrows(into=query.treatments) if query.experiment else graph
    inside = Factors(study, wanted)
    changed = index.set_of(_shown_differences(query, index.names(x)))
    routes = []
    outside: Factors | None = None
    for district in districts(index, needed):
        names = index.names(district)
        route = inside.route(district)
        if not route.blocked and not district & changed and not district & graph.selected_set:
            routes.append((inside, route))
            continue
        if index.names(index.adjacent(district, PARENTS)) <= query.external:
            outside = outside or _external_factors(query)
            if not (other := outside.route(outside.index.set_of(names))).blocked:
                routes.append((outside, other))
                continue
        if not route.blocked:
            return Obstacle("difference", names, index.names(district & changed))
        reason = "selection" if route.blocked & graph.selected_set else "hedge"
        return Obstacle(reason, names, index.names(route.blocked))
    return Plan(routes, index.names(needed) - wanted, bool(w))


def by_districts(query: Query, found: Plan) -> Estimand:
    """The formula of a plan."""
    graph = query.graph
    none = graph.descendants(query.treatments).isdisjoint([*query.outcomes, *query.given])
    if none and not (graph.selected or query.differs):
        unmoved = Probability(frozenset(query.outcomes), frozenset(query.given))
        return Estimand(query, "no effect", Product.of(unmoved))
    formula = Product({})
    for factors, route in found.routes:
        formula *= factors.factor(route.steps)
    formula = formula.summed(found.summed)
    if found.conditional:
        formula /= formula.summed(query.outcomes)
    return Estimand(query, "no effect" if none else "general", formula)


def _acts_as_set(index: Index, y: NodeSet, x: NodeSet, w: NodeSet, node: NodeSet) -> bool:
    rest = w ^ node
    within, cut = index.everything ^ x, (node, index.everything)
    return not index.reach(y, blocked=rest, colliders=rest, within=within, cut=cut) & node


def _shown_differences(query: Query, set_by_action: frozenset[str]) -> frozenset[str]:
    """The observed nodes whose mechanisms differ, once the latent nodes are folded into them."""
    index = query.graph.index
    visible = index.everything ^ query.graph.latent_set
    differs = index.set_of(query.differs)
    below = index.descendants(differs & ~visible, blocked=visible)
    return index.names((differs | below) & visible) - set_by_action


def _external_factors(query: Query) -> Factors:
    """The external data are not selected, and show some of the nodes only."""
    graph = query.graph
    hidden = set(graph.nodes) - query.external
    unselected = Graph.from_edges(graph.edges, nodes=graph.nodes, latent=hidden)
    return Factors(unselected.latent_projection(), query.external, external=True)
