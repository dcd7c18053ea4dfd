"""Sets, gates and objects that the API server admits, drawn to be as awkward as it allows."""

import json
import random

from tests.support import manifests as m

_WORDS = ("", " ", "\0", "\n", "*", "..", "-1", "²", "9" * 40, "True", "Ready", "é💥", "a" * 3000, "{", "%s")
_KEYS = (
    *("conditions", "type", "status", "reason", "message", "phase", "observedGeneration", "replicas"),
    *(
        "lastTransitionTime",
        "name",
        "spec",
        "metadata",
        "labels",
        "selector",
        "template",
        "a.b",
        "",
        "$patch",
    ),
)
_KINDS = (
    *(("v1", kind) for kind in ("ConfigMap", "Secret", "Service", "Pod", "PersistentVolumeClaim", "List")),
    *(("apps/v1", kind) for kind in ("Deployment", "StatefulSet")),
    ("batch/v1", "Job"),
    ("autoscaling/v2", "HorizontalPodAutoscaler"),
    ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
    (m.API, "WaitGate"),
)
_NOTES = {
    "applygate.dev/wave": ("-999999999", "7"),
    "applygate.dev/restart-on": ("Config",),
    "applygate.dev/on-immutable": ("Recreate",),
    "helm.sh/hook": ("pre-install,post-install", "pre-delete", ",,"),
    "config.kubernetes.io/depends-on": (",", "/ConfigMap/o0"),
}
_UNION = "[" + ",".join(["'metadata'"] * 40) + "][" + ",".join(["*"] * 100) + "]"
_PATHS = (
    "..*",
    "..*..*",
    _UNION,
    ".status.conditions[?(@.type==@..name)].status",
    ".spec[-1:]",
    ".spec.*[0]",
)
_CHECKS = (
    "healthy",
    "create",
    "delete",
    "condition=Ready",
    "cel=self.status.phase > 1",
    "cel=(",
    "condition=²",
)
_DURATIONS = ("0s", "1ms", "999999999h999999999h", "10m")


class Hostile:
    """Draws from one seed. `widget` is the apiVersion of a kind `Widget` that has no schema."""

    def __init__(self, seed, widget):
        self._draw, self._widget = random.Random(seed), widget

    def _pick(self, *choices):
        return self._draw.choice(choices)

    def _some(self, make, most=3):
        return [make() for _ in range(self._draw.randint(1, most))]

    def _maybe(self, share=0.3, **fields):
        return {key: value for key, value in fields.items() if self._draw.random() < share}

    def value(self, depth=4):
        shape = self._draw.randrange(4) if depth else 0
        if shape == 0:
            return self._pick(*_WORDS, None, True, 0, -1, 2**63 - 1, 1e300, [], {})
        if shape == 1:
            return self._some(lambda: self.value(depth - 1))
        return {self._pick(*_KEYS): self.value(depth - 1) for _ in range(self._draw.randint(1, 5))}

    def widget(self, name):
        return m.obj(self._widget, "Widget", name, spec=self.value(), status=self.value())

    def manifest(self, name):
        key = self._pick(*_NOTES)
        notes = self._pick(None, None, {key: self._pick(*_NOTES[key])})
        fields = self._maybe(**{each: self.value() for each in ("spec", "data", "stringData", "webhooks")})
        return m.obj(*self._pick(*_KINDS), name, notes=notes, **fields)

    def expression(self):
        return self._pick(self._pick(*_CHECKS), f"jsonpath={{{self._pick(*_PATHS)}}}{self._pick('', '=1')}")

    def _target(self):
        return self._maybe(kind="Widget|Pod", name="(a*)*|.*", labelSelector=",".join(["!a", "b!=1"] * 500))

    def _patch(self):
        pointer = "/" + "/".join(self._some(lambda: self._pick("spec", "status", "metadata", "-", "0"), 2))
        operation = {"op": self._pick("add", "copy"), "from": "/kind", "path": pointer, "value": self.value()}
        return {"target": self._target(), "patch": json.dumps(self._pick([operation], {"x": self.value()}))}

    def set_spec(self, name):
        """It has a Widget of that name, which the server takes, so that the set often owns something."""
        others = [self.manifest(f"{name}-{number}") for number in range(self._draw.randrange(3))]
        check = {"target": self._target(), "for": self.expression()} | self._maybe(failWhen=self.expression())
        return {"manifests": [self.widget(name), *others]} | self._maybe(
            patches=self._some(self._patch, 2),
            healthChecks=[check],
            drift={"additions": "Remove", "ignore": [{"paths": self._some(lambda: self._pick(*_PATHS))}]},
            timeout=self._pick(*_DURATIONS),
            preflight=True,
            onFailure="Rollback",
        )

    def gate_spec(self):
        def check():
            api_version, kind = self._pick(
                (self._widget, "Widget"), (self._widget, "Widget"), self._pick(*_KINDS)
            )
            term = {"key": self._pick("a", "a/b/c", "a" * 317), "operator": "DoesNotExist"}
            which = self._pick({"selector": {}}, {"selector": {"matchExpressions": [term]}}, {"name": "é ?#"})
            target = {"apiVersion": api_version, "kind": kind} | which
            return {"target": target, "for": self.expression()} | self._maybe(failWhen=self.expression())

        timers = self._maybe(timeout=self._pick(*_DURATIONS), stableFor=self._pick(*_DURATIONS))
        return {"checks": self._some(check)} | timers
