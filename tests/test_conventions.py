"""The parts are one tool: a word, a flag or a method means the same wherever it stands."""

import inspect
import json
import os
import subprocess
import sys

import pandas as pd
import pytest
from matplotlib.figure import Figure

import paribus as pb
from paribus.cli.main import command_line
from paribus.results import Chart
from tests.data.clinic import QUESTIONS, TABLE, flags

DEFAULTS = {"level": 0.95, "random_state": 0, "n_jobs": None, "positive": None}
DEFAULTS |= dict.fromkeys(["counts", "weights", "cluster", "categorical", "treated"])
SYNONYMS = {"seed", "rng", "jobs", "threads", "confidence", "pos_label", "df", "dag", "sensitive"}
# Python objects, and `outcome` for a predictor that is one.
NO_FLAG = {"learner", "model", ("counterfactual_fairness", "outcome")}
WITHOUT_EXTRAS = """
import sys
from importlib.machinery import PathFinder

class Base(PathFinder):
    @classmethod
    def find_spec(cls, name, *more):
        absent = "torch transformers pydicom dask distributed pandas polars pyarrow networkx"
        return None if name in absent.split() else super().find_spec(name, *more)

sys.meta_path[sys.meta_path.index(PathFinder)] = Base
from paribus.cli.main import main
"""


def signatures():
    for name in pb.__all__:
        public = getattr(pb, name)
        if inspect.isclass(public) and issubclass(public, Exception):
            continue
        yield name, inspect.signature(public).parameters
        for method, member in inspect.getmembers(public, inspect.isfunction):
            if member.__module__.startswith("paribus") and not method.startswith(("_", "set_")):
                yield f"{name}.{method}", inspect.signature(member).parameters


def test_shared_arguments_have_one_name_and_one_default():
    for name, parameters in signatures():
        assert not SYNONYMS & set(parameters), name
        for each in parameters.values():
            if each.name in DEFAULTS and each.default is not each.empty:
                assert each.default == DEFAULTS[each.name], (name, each.name)


@pytest.mark.parametrize("name", QUESTIONS)
def test_a_question_takes_a_table_and_then_keywords_with_its_design(name):
    first, *rest = inspect.signature(getattr(pb, name)).parameters.values()
    assert first.name == "data"
    assert all(each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) for each in rest)
    passed_on = rest[-1].kind == rest[-1].VAR_KEYWORD
    assert passed_on or {"counts", "weights", "cluster"} <= {each.name for each in rest}


@pytest.mark.parametrize("name", [name for name in QUESTIONS if QUESTIONS[name].command])
def test_a_command_mirrors_its_function(name):
    command = command_line()
    for word in QUESTIONS[name].command.removesuffix(" --compare").split():
        command = command.commands[word]
    if hasattr(command, "commands"):
        command = command.commands[{"fairness": "measure", "audit": "run"}[command.name]]
    options = {each.opts[0]: each for each in command.params}
    assert {"--json", "--report", "--save"} <= set(options)
    for each in list(inspect.signature(getattr(pb, name)).parameters.values())[1:]:
        if each.kind == each.KEYWORD_ONLY and not {each.name, (name, each.name)} & NO_FLAG:
            default = options["--" + each.name.replace("_", "-")].default
            # A flag that is left out may pass nothing, so that the function's default holds.
            assert default is None or str(each.default).startswith(str(default)), each.name


@pytest.mark.parametrize("name", sorted(set(QUESTIONS) - {"train_invariant"}))
def test_a_result_answers_in_words_plots_and_keeps_both_when_saved(name, tmp_path):
    result = getattr(pb, name)(TABLE, **QUESTIONS[name].keywords)
    assert result.sections()[0].title == "Answer"
    assert result.answer.endswith(".")
    assert "".join(result.answer.split()) in "".join(str(result).split())
    facts = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert facts.get("answer", result.answer) == result.answer
    assert isinstance(result.plot(), Figure)
    for chart in (figure for figure in result.figures() if isinstance(figure, Chart)):
        assert all(panel.x_label for panel in chart.panels)
    assert pb.load(result.save(tmp_path / "result.paribus")).answer == result.answer


def test_the_base_install_answers_and_names_a_missing_extra(tmp_path):
    pd.DataFrame(TABLE).to_csv(tmp_path / "clinic.csv", index=False)

    def words(name, *more):
        question = QUESTIONS[name]
        return [*question.command.split(), "clinic.csv", *flags(question.keywords), *more]

    asked = ["estimate_effect", "measure_fairness", "find_invariant_causes", "audit_dataset"]
    if os.environ.get("PARIBUS_EVERY_FORM"):
        asked = [name for name in QUESTIONS if QUESTIONS[name].command]
    commands = [words(name, "--report", "r.html", "--save", "r.paribus") for name in asked]
    commands += [
        words("find_invariant_causes", "--train"),
        words("estimate_effect", "--scheduler", "no-such-scheduler.json"),
    ]
    script = f"{WITHOUT_EXTRAS}print([main(words) for words in {commands}])"
    ran = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.stdout.splitlines()[-1] == str([0] * len(asked) + [2, 2]), ran.stderr
    assert 'pip install ".[imaging]"' in ran.stderr
    assert 'pip install ".[distributed]"' in ran.stderr
