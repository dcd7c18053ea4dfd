"""The script of `applygate demo`."""

import contextlib
import shlex
import signal
import sys
from pathlib import Path

from applygate.cli import exits, terminal
from applygate.cli.demo.stage import Stage
from applygate.sandbox.plane import ControlPlane

_WAIT = "--timeout 2m"
_READY_REASON = 'jsonpath={.status.conditions[?(@.type=="Ready")].reason}'


def give(stage: Stage) -> None:
    """Run the five chapters of the tour."""
    stage.tell(
        "Every command below really runs, against a real API server and Kubernetes' own controllers. "
        "Only the kubelet is a stand-in: it starts no container, and marks Pods ready, done or failed."
    )
    for chapter in (_healthy, _refused, _gate, _release, _rollback):
        chapter(stage)


def _healthy(stage: Stage) -> None:
    stage.chapter("1/5  A set that becomes healthy")
    stage.tell("A ManifestSet holds plain manifests. The operator applies them, and watches their health.")
    stage.run("kubectl apply -f examples/healthy.yaml")
    stage.run(f"applygate wait mset/hello {_WAIT}")


def _refused(stage: Stage) -> None:
    stage.chapter("2/5  An error that stays in sight")
    stage.tell("This set's Service has no ports. The wait fails at once, in the API server's own words.")
    stage.run("kubectl apply -f examples/service-without-ports.yaml")
    stage.run(f"applygate wait mset/cassandra {_WAIT}", expect=exits.NO)
    stage.until("mset/cassandra", "jsonpath={.status.summary.healthy}=1")
    stage.tell("The StatefulSet beside it has turned healthy, and the error is still there.")
    stage.run("applygate status mset/cassandra")
    stage.tell("Only an apply that succeeds clears it. Give the Service its port:")
    stage.run("sed 's/# ports:/ports:/' examples/service-without-ports.yaml > fixed.yaml")
    stage.run("kubectl apply -f fixed.yaml")
    stage.run(f"applygate wait mset/cassandra {_WAIT}")


def _gate(stage: Stage) -> None:
    stage.chapter("3/5  A gate that waits for what is not there yet")
    stage.tell("This WaitGate wants .status.readyReplicas of the Deployment db to be 1. There is no db yet.")
    stage.run("kubectl apply -f examples/gate.yaml")
    stage.until("gate/database", f"{_READY_REASON}=ObjectNotFound")
    stage.run("applygate status gate/database")
    stage.tell("With no replicas, the Deployment exists but the field does not. That is no error either.")
    stage.run("kubectl create deployment db --image=postgres:17 --replicas=0")
    stage.until("gate/database", f"{_READY_REASON}=FieldAbsent")
    stage.run("applygate status gate/database")
    stage.tell("When the field appears with the right value, the gate opens.")
    stage.run("kubectl scale deployment db --replicas=1")
    stage.run(f"applygate wait gate/database {_WAIT}")


def _release(stage: Stage) -> None:
    stage.chapter("4/5  A release: migrate, roll out, smoke-test")
    stage.tell("Wave 0 is a migration Job, wave 1 the app, and wave 2 a smoke test. Each waits for the last.")
    stage.run("kubectl apply -f examples/release.yaml")
    stage.run(f"applygate wait mset/shop {_WAIT}")
    stage.tell("The next release has a broken migration. (In this sandbox, the image tag `fail` fails.)")
    stage.run("sed 's/1.4.0/fail/' examples/release.yaml > next.yaml")
    stage.run("kubectl apply -f next.yaml")
    stage.run(f"applygate wait mset/shop {_WAIT}", expect=exits.NO)
    stage.tell("The pipeline stops there, and the app still runs the last good version.")
    stage.run("kubectl get deployment shop -o custom-columns=NAME:.metadata.name,IMAGE:..image")
    stage.tell("Version 1.5.0 fixes the migration. See what it would do, then send it.")
    stage.run("sed 's/1.4.0/1.5.0/' examples/release.yaml > next.yaml")
    stage.run("applygate diff -f next.yaml", expect=exits.NO)
    stage.run("kubectl apply -f next.yaml")
    stage.run(f"applygate wait mset/shop {_WAIT}")


def _rollback(stage: Stage) -> None:
    stage.chapter("5/5  A way back")
    stage.tell("Version 1.5.0 has a bug that no check caught. Each release that succeeded is stored.")
    stage.run("applygate history mset/shop")
    stage.tell("A rollback applies the last good one again. It runs no Job, and leaves the spec as it is.")
    stage.run(f"applygate rollback mset/shop {_WAIT}")
    stage.run("kubectl get deployment shop -o custom-columns=NAME:.metadata.name,IMAGE:..image")
    stage.tell("The set does not pass for Ready until a new release takes its place.")
    stage.run("applygate status")


def stay(stage: Stage, plane: ControlPlane) -> None:
    """Say how to reach the sandbox from another terminal, and keep it up until Ctrl-C."""
    stage.chapter("Your turn")
    stage.tell("The sandbox is still up, with all of the above. In another terminal:")
    programs = shlex.quote(f"{plane.bin}:{Path(sys.executable).parent}")
    commands = (
        f"export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}",
        f'export PATH={programs}:"$PATH"',
        f"cd {shlex.quote(str(stage.directory))}",
        "kubectl get applygate",
    )
    with contextlib.suppress(KeyboardInterrupt):  # here it is the way to leave, not an interruption
        terminal.show([[], *terminal.lines(commands, indent=2), [], [("Press Ctrl-C to stop.", "")]])
        while True:
            signal.pause()
