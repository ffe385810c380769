"""A study: one command and its options, as a TOML file. Its keys are the command's own flags."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from paribus.cli.options import names
from paribus.errors import DataError, listing, suggestion

if TYPE_CHECKING:
    from paribus.results.provenance import Provenance

OUTPUTS = ("report", "output", "save", "write_study")
# These tables only group keys for the reader.
_GROUPS = ("question", "read")
_RECORD = "made_with"
# A study may come from anyone, and a scheduler is trusted with code.
_NOT_IN_A_STUDY = ("scheduler", "write_study")
_NOT_WRITTEN = (*_NOT_IN_A_STUDY, "n_jobs", "json", "device")
_FILES = ("DATA", "FILE", "FOLDER", "GRAPH", "MODEL")
_BY_DEFAULT = ("measure", "run")


def commands(group: Any) -> dict[str, Any]:
    """Each command that does something itself, by the words that call it."""
    found = {}
    for name, command in group.commands.items():
        if not hasattr(command, "commands"):
            found[name] = command
        else:
            for words, inner in commands(command).items():
                found[name if words in _BY_DEFAULT else f"{name} {words}"] = inner
    return found


def names_file(parameter: Any) -> bool:
    return (parameter.metavar or "").strip("[]") in _FILES or parameter.name == "backbone"


def _is_option(parameter: Any) -> bool:
    return bool(parameter.opts[0].startswith("-"))


def _keys(parameter: Any) -> list[str]:
    """An option's flags without their hyphens, or what the help calls an argument."""
    if not _is_option(parameter):
        return [(parameter.metavar or parameter.name).strip("[]").lower()]
    return [flag[2:].replace("-", "_") for flag in parameter.opts if flag.startswith("--")]


def _relative(path: Any, folder: Path) -> str:
    try:
        return Path(os.path.relpath(os.path.realpath(path), folder.resolve())).as_posix()
    except ValueError:  # on another drive
        return str(os.path.abspath(path))


def write(path: Path, command: Any, values: Mapping[str, Any], provenance: Provenance) -> None:
    """Write the options that differ from their defaults, and always the seed."""
    import tomli_w

    from paribus.runtime.output import write_text

    study: dict[str, Any] = {"command": command.words}
    for parameter in command.params:
        key, value = _keys(parameter)[0], values[parameter.name]
        if (
            value is None
            or key in _NOT_WRITTEN
            or (value == parameter.default and key != "random_state")
        ):
            continue
        # Some options take a file or else text, such as a graph.
        is_path = isinstance(value, Path) or parameter.name in OUTPUTS
        if names_file(parameter) and (is_path or os.path.exists(value)):
            value = _relative(value, path.parent)
        elif parameter.metavar == "A,B,...":
            value = names(value)
        study[key] = value
    study[_RECORD] = {
        "paribus": provenance.versions["paribus"],
        "fingerprints": [record.fingerprint for record in provenance.data],
    }
    heading = "# Run with `paribus run`. Paths are relative to this file.\n"
    write_text(path, heading + tomli_w.dumps(study, multiline_strings=False))


@dataclass(frozen=True)
class Study:
    """`settings` are by key, and `made_with` is what the study recorded of its first run."""

    path: Path
    words: str
    command: Any
    settings: Mapping[str, Any]
    made_with: Mapping[str, Any]

    @classmethod
    def read(cls, path: Path, root: Any) -> Study:
        table = _toml(path)
        known = {words: each for words, each in commands(root).items() if words != "run"}
        if not isinstance(words := table.pop("command", None), str):
            raise DataError(f"{str(path)!r} needs a line such as 'command = \"effect\"'.")
        first, *rest = words.split() or [""]
        words = " ".join([first, *(word for word in rest if word not in _BY_DEFAULT)])
        if words not in known:
            raise DataError(
                f"{str(path)!r} has an unknown command {words!r}. {suggestion(words, known)}"
            )
        made_with = table.pop(_RECORD, {})
        pairs = [(key, value) for key, value in table.items() if key not in _GROUPS]
        for name, group in [(_RECORD, made_with), *((n, table.get(n, {})) for n in _GROUPS)]:
            if not isinstance(group, dict):
                raise DataError(f"In {str(path)!r}, {name} must be a table, as in [{name}].")
            pairs += group.items() if name != _RECORD else ()
        for key in sorted(made_with.keys() - {"paribus", "fingerprints"}):
            raise DataError(f"In {str(path)!r}, {key!r} stands under [{_RECORD}]. Move it above.")
        return cls(
            path, words, known[words], _settings(path, words, known[words], pairs), made_with
        )

    def arguments(self, overrides: Mapping[str, Any]) -> list[str]:
        """The command line, which is to be run in the study's folder."""
        settings, options, positional = {**self.settings, **overrides}, [], []
        taken = [_keys(parameter)[0] for parameter in self.command.params]
        for key in sorted(overrides.keys() - set(taken)):
            raise DataError(f"{key}= does not apply to `paribus {self.words}`. Leave it out.")
        for key, parameter in zip(taken, self.command.params, strict=True):
            if key not in settings:
                continue
            value = settings[key]
            if not _is_option(parameter):
                positional.append(self._text(key, value))
            elif not parameter.is_flag:
                options.append(f"{parameter.opts[0]}={self._text(key, value)}")
            elif not isinstance(value, bool):
                raise DataError(f"In {str(self.path)!r}, {key} must be true or false, unquoted.")
            else:
                options += (parameter.opts if value else parameter.secondary_opts)[:1]
        return [*self.words.split(), *options, "--", *positional]

    def _text(self, key: str, value: Any) -> str:
        """A list or a table as the command line writes it, with commas."""
        if not isinstance(value, list | dict):
            return str(value).lower() if isinstance(value, bool) else str(value)
        items = list(value.values()) if isinstance(value, dict) else value
        if any(isinstance(item, list | dict) for item in items):
            raise DataError(f"In {str(self.path)!r}, {key} holds a list in a list. Flatten it.")
        cells = [self._text(key, item) for item in items]
        if isinstance(value, dict):
            cells = [f"{name}={cell}" for name, cell in zip(value, cells, strict=True)]
        quoted = ('"' + c.replace('"', '""') + '"' if "," in c or '"' in c else c for c in cells)
        return ",".join(quoted)


def _toml(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise DataError(f"Cannot read the study {str(path)!r}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        cause = "it is not UTF-8 text" if isinstance(error, UnicodeError) else error
        raise DataError(
            f"{str(path)!r} is not a TOML file: {cause}. Text goes in quotes, and a path takes / "
            "between its folders."
        ) from None


def _settings(path: Path, words: str, command: Any, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    keys = {key: _keys(p)[0] for p in command.params for key in _keys(p)}
    settings = {}
    for written, value in pairs:
        key = keys.get(written.replace("-", "_"))
        if key in _NOT_IN_A_STUDY:
            raise DataError(
                f"{written!r} belongs on the command line. Take it out of {str(path)!r}."
            )
        if key is None:
            raise DataError(
                f"{str(path)!r} has the key {written!r}, which `paribus {words}` does not take. "
                f"{suggestion(written, keys)}"
            )
        if key in settings:
            raise DataError(f"{str(path)!r} gives {key!r} twice. Keep one.")
        settings[key] = value
    required = [_keys(parameter)[0] for parameter in command.params if parameter.required]
    if lacking := [key for key in required if key not in settings]:
        raise DataError(f"{str(path)!r} lacks {listing(lacking)}, which `paribus {words}` needs.")
    return settings
