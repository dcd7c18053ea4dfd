"""`applygate run`."""

import re
import sys
from enum import StrEnum
from typing import Annotated

import typer

from applygate.cli import exits, options


class LogFormat(StrEnum):
    """The values of --log-format."""

    text = "text"
    json = "json"


class LogLevel(StrEnum):
    """The values of --log-level."""

    debug = "debug"
    info = "info"
    warning = "warning"


def run(
    metrics_address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Serve /metrics, /healthz and /readyz here.")
    ] = None,
    leader_elect: Annotated[
        bool, typer.Option("--leader-elect", help="Work only while holding a Lease.")
    ] = False,
    leader_elect_namespace: Annotated[
        str | None,
        typer.Option(
            help="For the Lease and stored releases. Default: the Pod's or the context's; "
            "releases go to applygate-system if the context's is `default`."
        ),
    ] = None,
    namespace: Annotated[
        list[str] | None, typer.Option("--namespace", "-n", help="Only sets and gates here. Repeatable.")
    ] = None,
    shard: Annotated[
        str | None,
        typer.Option(
            metavar="KEY", help="Only those labelled applygate.dev/shard: KEY. Default: the unlabelled."
        ),
    ] = None,
    watch_timeout: Annotated[
        int,
        typer.Option(
            min=1, help="Seconds after which a watch is renewed. A silent one is dropped 5 s later."
        ),
    ] = 60,
    log_format: Annotated[LogFormat, typer.Option(help="How to write log lines.")] = LogFormat.text,
    log_level: Annotated[LogLevel, typer.Option(help="The least that is logged.")] = LogLevel.info,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    health_rules: options.HealthRules = None,
) -> None:
    """Run the operator, in a Pod or against $KUBECONFIG."""
    for flag, value in (("--shard", shard), *(("--namespace", each) for each in namespace or ())):
        if value is not None and not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", value):
            raise typer.BadParameter(
                f"{value!r} is not lower-case letters, digits and dashes", param_hint=flag
            )
    address = None if metrics_address is None else _parse_address(metrics_address)

    if sys.platform == "win32":
        raise exits.Trouble("the operator runs on Linux and macOS only. The other commands work here")

    # kopf imports this large package wherever it is installed, although the operator has no use for it.
    sys.modules.setdefault("kubernetes", None)  # type: ignore[arg-type]

    import uvloop

    from applygate.cli import files
    from applygate.runtime import logs, process

    logs.configure(log_format, log_level)
    chosen = process.Options(
        kubeconfig=kubeconfig,
        context=context,
        address=address,
        leader_elect=leader_elect,
        lease_namespace=leader_elect_namespace,
        namespaces=tuple(dict.fromkeys(namespace or ())),
        shard=shard,
        watch_seconds=watch_timeout,
        health_rules=files.health_rules(health_rules),
    )
    raise typer.Exit(uvloop.run(process.run(chosen)))


def _parse_address(text: str) -> tuple[str, int]:
    host, colon, port = text.rpartition(":")
    if not colon or not port.isdecimal() or int(port) > 65535:
        raise typer.BadParameter(f"{text!r} is not HOST:PORT", param_hint="--metrics-address")
    return host.strip("[]"), int(port)
