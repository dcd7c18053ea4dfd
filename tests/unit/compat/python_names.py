"""Holds modules against a list of names and calls, in the form of tests/data/released-python.txt."""

import ast
import dataclasses
import importlib
import inspect
from inspect import Parameter

_MISSING = object()


def problems(lines):
    """Yield one sentence for each listed name that is missing, and for each call that no longer binds."""
    parents = []  # the module, and then the class, that a line is indented beneath: (path, object)
    for line in lines:
        depth = (len(line) - len(line.lstrip())) // 2
        word, _, rest = line.strip().partition(" ")
        del parents[depth:]
        if word == "module":
            try:
                parents.append((rest, importlib.import_module(rest)))
            except ImportError as error:
                yield f"{rest}: cannot be imported: {error}"
            continue
        if len(parents) < depth:
            continue  # its module or class is missing, which has been reported
        path, parent = parents[-1]
        if word in ("values", "members", "fields", "attributes"):
            yield from (f"{path}.{name}: is missing" for name in rest.split() if not _has(parent, name))
            continue
        name = rest.partition("(")[0]
        found = getattr(parent, name, _MISSING)
        if not callable(found) or (word == "class" and not inspect.isclass(found)):
            yield f"{path}.{name}: " + ("is missing" if found is _MISSING else f"is no longer a {word}")
            continue
        if word == "class":
            parents.append((f"{path}.{name}", found))
        elif _is_async(found) != (word == "async"):
            yield f"{path}.{name}: is {'no longer' if word == 'async' else 'now'} async"
        if rest != name:
            is_method = inspect.isclass(parent) and inspect.isfunction(inspect.getattr_static(parent, name))
            if why := _why_calls_fail(found, rest, is_method):
                yield f"{path}.{rest}: {why}"


def _has(parent, name):
    if hasattr(parent, name):
        return True
    # A field without a default is an attribute of instances only.
    if dataclasses.is_dataclass(parent):
        return name in {field.name for field in dataclasses.fields(parent)}
    return inspect.isclass(parent) and name in getattr(
        parent, "model_fields", inspect.get_annotations(parent)
    )


def _is_async(function):
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


def _why_calls_fail(function, released, is_method):
    """What is wrong with the first released call that fails, or None."""
    signature = inspect.signature(function)
    old = ast.parse(f"def {released}: ...").body[0].args
    for positional, keywords in _calls(old):
        try:
            bound = signature.bind(*["self"] * is_method, *positional, **{name: name for name in keywords})
        except TypeError as error:
            return f"{error}, for the call ({', '.join([*positional, *(f'{name}=' for name in keywords)])})"
        # Each argument is its own parameter's name, so this shows parameters that have changed places.
        for name, value in list(bound.arguments.items())[is_method:]:
            named = signature.parameters[name].kind is not Parameter.VAR_POSITIONAL
            if named and value in positional and value != name and value in signature.parameters:
                return f"the argument for {value} now goes to {name}"
    return None


def _calls(old):
    """Yield (positional, keywords): the required parameters and then all, by position and by keyword."""
    ordered = [each.arg for each in (*old.posonlyargs, *old.args)]
    keyword_only = [each.arg for each in old.kwonlyargs]
    required = (
        ordered[: len(ordered) - len(old.defaults)],
        [name for name, default in zip(keyword_only, old.kw_defaults, strict=True) if default is None],
    )
    for names, keywords in (required, (ordered, keyword_only)):
        yield names, keywords
        yield names[: len(old.posonlyargs)], [*names[len(old.posonlyargs) :], *keywords]
    if old.vararg:
        yield [*ordered, "one more", "and another"], keyword_only
    if old.kwarg:
        yield ordered, [*keyword_only, "any_other_keyword"]
