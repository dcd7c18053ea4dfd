"""Lists what users script against today, one fact a line: commands, CRD fields, metrics and reasons.

`required PARENT needs CHILD` says that a command or a field cannot be used without that flag or field.
To print the lines for a release, run `python -m tests.unit.released.interface`.
"""

import enum
import json
import re
import typing
from pathlib import Path

import typer.main
import yaml

from applygate.cli.main import app
from applygate.model import crds, manifestset, waitgate
from applygate.runtime.metrics import Metrics

REASONS = Path(__file__).parents[3] / "docs/reasons.md"


def facts():
    return [*_command("applygate", typer.main.get_command(app)), *_crds(), *_metrics(), *_reasons()]


def supplied_defaults():
    """The defaults inside lists, which the models supply in place of the server."""
    target = {"apiVersion": "v1", "kind": "Pod", "name": "web"}
    lists = {"dependsOn": [{"kind": "WaitGate", "name": "db"}], "healthChecks": [{"target": {}}]}
    for kind, model, given in (
        ("ManifestSet", manifestset.Spec, lists),
        ("WaitGate", waitgate.Spec, {"checks": [{"target": target}]}),
    ):
        spec = model.model_validate(given).model_dump(by_alias=True, exclude_none=True)
        for name, [item] in given.items():
            for field in spec[name][0].keys() - item.keys():
                yield f"default {kind}/v1alpha1.spec.{name}[].{field} {json.dumps(spec[name][0][field])}"


def _command(name, command):
    yield f"command {name}"
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for parameter in command.params:
        if parameter in arguments:
            spellings, takes = [f"#{arguments.index(parameter) + 1}"], "argument"
        else:
            spellings, takes = parameter.opts, "switch" if parameter.is_flag else "flag"
        yield from (f"{takes} {name} {spelling}" for spelling in spellings)
        if parameter.multiple or parameter.nargs == -1:
            yield f"repeatable {name} {spellings[0]}"
        yield from (f"choice {name} {spellings[0]} {each}" for each in _choices(command, parameter))
        if parameter.required:
            yield f"required {name} needs {spellings[0]}"
    for word, child in getattr(command, "commands", {}).items():
        yield from _command(f"{name} {word}", child)


def _choices(command, parameter):
    # Read from the annotation, because versions of typer keep choices in different places.
    hint = typing.get_type_hints(command.callback)[parameter.name]
    enums = (each for each in (hint, *typing.get_args(hint)) if isinstance(each, enum.EnumType))
    return [member.value for each in enums for member in each]


def _crds():
    for text in crds.files().values():
        spec = yaml.safe_load(text)["spec"]
        kind = spec["names"]["kind"]
        for name in (spec["names"]["plural"], *spec["names"]["shortNames"]):
            yield f"resource {kind} {spec['scope']} {name}.{spec['group']}"
        for version in spec["versions"]:
            if version["served"]:
                yield from _fields(f"{kind}/{version['name']}", version["schema"]["openAPIV3Schema"])


def _fields(path, schema):
    yield f"field {path} {schema.get('type', 'any')}"
    yield from (f"enum {path} {value}" for value in schema.get("enum", ()))
    if "default" in schema:
        yield f"default {path} {json.dumps(schema['default'])}"
    yield from (f"required {path} needs {name}" for name in schema.get("required", ()))
    for name, child in schema.get("properties", {}).items():
        yield from _fields(f"{path}.{name}", child)
    if "items" in schema:
        yield from _fields(f"{path}[]", schema["items"])
    if isinstance(schema.get("additionalProperties"), dict):
        yield from _fields(f"{path}.*", schema["additionalProperties"])


def _metrics():
    # A scrape shows no labels for a metric without series, so they are read from the client's own records.
    for collector in Metrics({}).registry._collector_to_names:
        for family in collector.collect():
            if family.name.startswith("applygate_"):
                yield f"metric {family.name} {family.type}"
                labels = (family if hasattr(family, "_labelnames") else collector)._labelnames
                yield from (f"label {family.name} {label}" for label in labels)


def _reasons():
    """Read from the docs, which tests/cluster/test_docs.py holds equal to what the source can give."""
    listed = re.findall(r"^\| `(\w+)` \|", REASONS.read_text(), re.MULTILINE)
    return (f"reason {reason}" for reason in sorted(set(listed)))


if __name__ == "__main__":
    print(*facts(), sep="\n")
