from itertools import combinations

import numpy as np
import pytest
from matplotlib.bezier import BezierSegment

import paribus as pb
from paribus.report.layout import lay_out


def test_a_diagram_marks_roles_and_paths():
    graph = pb.Graph("z -> t -> m -> y; z -> y [unfair]; u -> m; u [latent]; i -> t")
    diagram = graph.diagram("t", "y", adjusted="z")
    assert {node.name: set(node.styles) for node in diagram.nodes if node.styles} == {
        "t": {"exposure"},
        "y": {"outcome"},
        "z": {"adjusted"},
        "u": {"latent"},
    }
    assert {(e.source, e.target): set(e.styles) for e in diagram.edges if e.styles} == {
        ("t", "m"): {"causal"},
        ("m", "y"): {"causal"},
        ("z", "t"): {"back_door"},
        ("z", "y"): {"back_door", "unfair"},
    }


@pytest.mark.parametrize("seed", range(12))
def test_no_edge_meets_a_node_and_every_run_draws_the_same(seed):
    graph = pb.random_graph(4 + 2 * seed, 3, bidirected=seed % 4, random_state=seed)
    long = {name: name + " with a long name" * (i % 3) for i, name in enumerate(graph.nodes)}
    diagram = pb.Graph.from_edges((long[a], k, long[b]) for a, k, b in graph.edges).diagram()
    layout = lay_out(diagram, 5.4)
    assert all(lay_out(diagram, 5.4) == layout for _ in range(3))
    boxes = {
        n.name: (np.array(b.centre), np.array(b.size) / 2)
        for n, b in zip(diagram.nodes, layout.boxes, strict=True)
    }
    for (a, half_a), (b, half_b) in combinations(boxes.values(), 2):
        assert (np.abs(a - b) > half_a + half_b).any()
    for edge, controls in zip(diagram.edges, layout.curves, strict=True):
        pieces = [BezierSegment(controls[i : i + 4]) for i in range(0, len(controls) - 1, 3)]
        points = np.concatenate([piece(np.linspace(0, 1, 20)) for piece in pieces])
        for centre, half in boxes.values():
            assert not (np.abs(points - centre) < half - 1e-6).all(axis=1).any()
        for name, end in ((edge.source, points[0]), (edge.target, points[-1])):
            assert (np.abs(end - boxes[name][0]) <= boxes[name][1] + 1e-6).all()


def test_names_stay_text_in_a_report(tmp_path):
    graph = pb.Graph('"<script>" -> "$5 to $10" <-> y; alone; a @-> y')
    html = graph.report(tmp_path / "graph.html").read_text("utf-8")
    assert "&lt;script&gt;" in html
    assert "$5 to $10" in [text.get_text() for text in graph.plot().axes[0].texts]


def test_a_huge_graph_shows_the_part_near_the_question():
    graph = pb.Graph(" -> ".join(f"n{i}" for i in range(500)))
    diagram = graph.diagram("n100", "n102")
    assert "60 of the 500 nodes" in diagram.caption
    assert {"n99", "n101", "n103"} <= {node.name for node in diagram.nodes}
