"""The Python and command references, as Markdown made from the code."""

import contextlib
import dataclasses
import importlib
import inspect
import io
import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from sphinx.ext.napoleon import GoogleDocstring

import paribus
from paribus.cli.main import command_line, main
from paribus.results import Result

# The heading under which each package's names stand, in order.
TOPICS = {
    "Graphs": ("graphs", "identification", "discovery"),
    "Effects": ("effects",),
    "Effects for each unit": ("heterogeneity",),
    "Structural models": ("structural",),
    "Invariance": ("invariance",),
    "Fairness": ("fairness",),
    "Dataset audit": ("audit",),
    "Results and estimates": ("results", "stats", "storage"),
    "Data and resources": ("data", "runtime"),
    "Errors": ("errors",),
}
# How results describe themselves to the renderers, and the working that they keep for that.
_INSIDE = {
    *("sections", "facts", "figures", "title", "opening", "evidence", "diagnostics"),
    *("no_single_number", "arguments", "analysis", "planned", "question", "stages", "study"),
}


def _result_classes() -> list[type]:
    """Some are imported only by the call that returns them, so their files are searched for."""
    package, found = Path(paribus.__file__).parent, []
    for path in sorted(package.rglob("*.py")):
        pattern = r"^class ([A-Z]\w+)\((?:Result|\w*Effect)\b"
        for name in re.findall(pattern, path.read_text("utf-8"), re.MULTILINE):
            module = ".".join(path.relative_to(package.parent).with_suffix("").parts)
            if not module.startswith("paribus.storage"):
                found.append(getattr(importlib.import_module(module), name))
    return [Result, *found]


def documented() -> dict[object, str]:
    """Each public object, with the prefix under which a user calls it; results have none."""
    from paribus import audit, discovery, identification, storage, structural

    found: dict[object, str] = {
        storage.NotSaved: "paribus.storage.",
        identification.rule_applies: "paribus.identification.",
        **dict.fromkeys([audit.find_duplicates, audit.Pathway, audit.Finding], "paribus.audit."),
    }
    for module in (paribus, discovery, structural):
        for name in module.__all__:
            if callable(value := getattr(module, name)):
                found.setdefault(value, f"{module.__name__}.")
    return found | {result: "" for result in _result_classes() if result not in found}


def _call(function, skip: int = 0) -> str:
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    return str(bare)


def _type_names(annotation) -> list[str]:
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    return re.findall(r"\b[A-Z]\w+", text)


def _entry(kind: str, head: str, body: str = "") -> str:
    fence = "`" * (5 if kind in ("class", "exception", "function") else 4)
    return f"{fence}{{py:{kind}}} {head}\n\n{body}\n{fence}\n"


def _about(function, links: dict[str, str]) -> str:
    returned = _type_names(getattr(function, "__annotations__", {}).get("return", ""))
    known = [links[name] for name in returned if name in links]
    about = str(GoogleDocstring(inspect.getdoc(function) or "", what="function")).rstrip()
    return about + (f"\n\n:returns: {known[0]}" if known else "")


def _members(cls: type, objects: dict[object, str], links: dict[str, str]) -> list[str]:
    """What a class adds to its documented bases."""
    said = [base for base in cls.__mro__[1:] if base in objects]
    own = [
        base
        for base in cls.__mro__
        if base.__module__.startswith("paribus") and not any(issubclass(s, base) for s in said)
    ]
    entries = {name: "" for base in own for name in inspect.get_annotations(base)}
    for base in own:
        for name, member in vars(base).items():
            if entries.get(name) or name.startswith("_"):
                continue
            if isinstance(member, property | cached_property):
                about = inspect.getdoc(member)
                entries[name] = _entry("attribute", name, about) if about else ""
            elif inspect.isfunction(member) or isinstance(member, classmethod):
                method = getattr(cls, name)
                head = name + _call(method, skip=inspect.isfunction(method))
                entries[name] = _entry("method", head, _about(method, links))
    shown = {name: text for name, text in entries.items() if name[0] != "_" and name not in _INSIDE}
    bare = ", ".join(f"`{name}`" for name, text in shown.items() if not text)
    return [f"Attributes: {bare}.\n" * bool(bare), *filter(None, shown.values())]


def _describe(value, objects: dict[object, str], links: dict[str, str]) -> str:
    name = objects[value] + value.__name__
    if not inspect.isclass(value):
        return _entry("function", name + _call(value), _about(value, links))
    about = _about(value, {})
    if issubclass(value, Exception):
        return _entry("exception", name, about)
    bases = [links[base.__name__] for base in value.__mro__[1:] if base in objects]
    about += f"\n\nIt also has all that {bases[0]} has." if bases else ""
    built_by_users = objects[value] and not dataclasses.is_dataclass(value)
    head = name + (_call(value) if built_by_users or "structural" in objects[value] else "")
    mechanism = bases and "structural" in objects[value] and not issubclass(value, Result)
    members = [] if mechanism else _members(value, objects, links)
    return _entry("class", head, "\n".join([about, "", *members]))


def api() -> str:
    objects, topics = documented(), defaultdict(list)
    links = {v.__name__: f"{{py:obj}}`~{prefix}{v.__name__}`" for v, prefix in objects.items()}
    topic_of = {package: topic for topic, packages in TOPICS.items() for package in packages}
    for value in sorted(objects, key=lambda v: (not objects[v], inspect.isclass(v), v.__name__)):
        topics[topic_of[value.__module__.split(".")[1]]].append(_describe(value, objects, links))
    return "\n".join(f"## {topic}\n\n" + "\n".join(topics[topic]) for topic in TOPICS)


def command_paths(command=None, path: tuple[str, ...] = ()) -> list[tuple[str, ...]]:
    """The words that name each command, a group before its members."""
    command = command or command_line()
    members = getattr(command, "commands", {}).items()
    return [path, *(p for name, each in members for p in command_paths(each, (*path, name)))]


def commands() -> str:
    parts = []
    for path in command_paths():
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            main([*path, "--help"])
        heading = "#" * (1 + max(len(path), 1)) + " " + " ".join(["paribus", *path])
        parts.append(f"{heading}\n\n```text\n{printed.getvalue()}```\n")
    return "\n".join(parts)
