"""Lets a function or a class answer to the old names of its arguments and attributes as well."""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any


def add_old_names(owner: Any, name: str, new_names: Mapping[str, str]) -> None:
    """Change `owner.name` in place, so that objects which today's code makes have the old names too."""
    subject = getattr(owner, name)
    if not isinstance(subject, type):
        setattr(owner, name, _with_old_keywords(subject, new_names))
        return
    for old, new in new_names.items():
        member = vars(subject).get(new)
        setattr(subject, old, member if callable(member) else _forward(new))
    for maker in ("__new__", "_replace") if issubclass(subject, tuple) else ("__init__",):
        if maker in vars(subject):
            setattr(subject, maker, _with_old_keywords(getattr(subject, maker), new_names))


def _forward(new: str) -> property:
    return property(operator.attrgetter(new), lambda self, value: setattr(self, new, value))


def _with_old_keywords(function: Callable[..., Any], new_names: Mapping[str, str]) -> Callable[..., Any]:
    import inspect  # slow to import, and `applygate --help` needs none of this

    old_names = {new: old for old, new in new_names.items()}

    def translated(keywords: dict[str, Any]) -> dict[str, Any]:
        for old in new_names.keys() & keywords.keys():
            keywords[new_names[old]] = keywords.pop(old)
        return keywords

    def call(*arguments: Any, **keywords: Any) -> Any:
        return function(*arguments, **(keywords and translated(keywords)))

    async def call_async(*arguments: Any, **keywords: Any) -> Any:
        return await call(*arguments, **keywords)

    wrapper = functools.wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)
    signature = inspect.signature(function)
    parameters = [each.replace(name=old_names.get(name, name)) for name, each in signature.parameters.items()]
    vars(wrapper)["__signature__"] = signature.replace(parameters=parameters)
    return wrapper
