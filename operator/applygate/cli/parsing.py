"""Parses a command's flags as kubectl does, and answers the flags of kubectl that the command lacks."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import typer
from typer.core import TyperCommand

_BOOLEANS = dict.fromkeys(("1", "t", "true"), True) | dict.fromkeys(("0", "f", "false"), False)
# A flag that takes a value only after `=`, with the value that the bare flag has.
_BARE = {"--dry-run": "client", "--validate": "strict", "--cascade": "background"}

_KUBECONFIG = "Put the setting in a kubeconfig with `kubectl config`, and choose it with --context"
_TEMPLATES = "Use -o json, or `kubectl get -f` afterwards"
# What to do instead of each group of flags. A command's own flag of the same name comes first.
_INSTEAD = {
    "--server -s --cluster --user --token --username --password --client-certificate --client-key "
    "--certificate-authority --insecure-skip-tls-verify --tls-server-name --as-user-extra": _KUBECONFIG,
    "--template --allow-missing-template-keys --show-managed-fields": _TEMPLATES,
    "--v -v --vmodule --log-flush-frequency --profile --profile-output --cache-dir --disable-compression "
    "--match-server-version --openapi-patch --concurrency": "Leave it out: it tunes kubectl's own workings",
    "--request-timeout": "Limit the whole command with --timeout",
    "--kuberc": "Name the file in $KUBERC",
    "--warnings-as-errors": "Look for lines that begin with `warning:` on standard error",
    "--prune-allowlist --prune-whitelist --applyset": "Use --set NAME, which prunes what it has applied",
    "--all --all-namespaces -A --field-selector": "Name objects with -f, and prune with --set NAME",
    "--force --grace-period --cascade": "To replace an object whose immutable field changes, annotate its "
    "manifest with applygate.dev/on-immutable: Recreate",
    "--overwrite": "To refuse changes to other managers' fields, use --server-side",
    "--record": "Use --change-cause TEXT with --set NAME",
    "--interactive -i": "Look first with --dry-run",
    "--local": "Judge objects in files with `applygate health -f`",
    "--subresource --raw": "Use kubectl for this",
}
# These spell out what the commands do anyway.
_AS_IT_IS = {
    "--overwrite": True,
    "--force": False,
    "--all": False,
    "--interactive": False,
    "--local": False,
    "--record": False,
    "--warnings-as-errors": False,
}


class Command(TyperCommand):
    """A command that reads `-o=json`, `--wait=false` and a bare `--dry-run`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        known = {name: each for each in self.get_params(ctx) for name in (*each.opts, *each.secondary_opts)}
        return super().parse_args(ctx, args if ctx.resilient_parsing else list(_respell(args, known, ctx)))


def _respell(args: list[str], known: dict[str, Any], ctx: Any) -> Iterator[str]:
    """Yield the arguments as typer's parser expects them. Fails for a flag that only kubectl has."""
    words = iter(args)
    for word in words:
        flag, equals, value = word.partition("=")
        is_on = _BOOLEANS.get(value.lower()) if equals else True
        option = known.get(flag) if flag.startswith("-") else None
        if word == "--":
            yield from (word, *words)
        elif option is None:
            instead = next((advice for flags, advice in _INSTEAD.items() if flag in flags.split()), None)
            if instead is None:
                yield word
            elif (flag, is_on) not in _AS_IT_IS.items():
                ctx.fail(
                    f"`{ctx.info_name}` does not take kubectl's {word if is_on is False else flag}. {instead}"
                )
        elif not option.is_flag:
            given = value if equals else _BARE.get(flag) or next(words, None)
            yield from (flag,) if given is None else (flag, given)
        elif is_on is None:
            raise typer.BadParameter(f"{value!r} is neither true nor false", ctx, param_hint=flag)
        else:
            opposite = option.opts if flag in option.secondary_opts else option.secondary_opts
            yield from (flag,) if is_on else opposite[:1]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each field of its dataclass parameters, so that commands can share flags."""
    flat: list[inspect.Parameter] = []
    groups: dict[str, Any] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        if dataclasses.is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            flat += inspect.signature(groups[name]).parameters.values()
        else:
            flat.append(parameter)

    @functools.wraps(command)
    def run(**values: Any) -> None:
        built = {
            name: group(**{each.name: values.pop(each.name) for each in dataclasses.fields(group)})
            for name, group in groups.items()
        }
        command(**values, **built)

    run.__dict__["__signature__"] = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])
    run.__annotations__ = {each.name: each.annotation for each in flat}
    return run
