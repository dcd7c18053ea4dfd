from applygate.model import manifestset, names
from applygate.plan import preparing
from applygate.render import placing, reading

CLUSTER_SCOPED = ("Namespace", "CustomResourceDefinition", "ValidatingWebhookConfiguration")


def plan(*bodies, plurals=None, **spec):
    """The steps, in their order."""
    return whole_plan(*bodies, plurals=plurals, **spec).steps


def whole_plan(*bodies, plurals=None, **spec):
    placed = placing.place(reading.read(list(bodies), []), "shop", lambda _, kind: kind not in CLUSTER_SCOPED)
    stamp = preparing.Stamp(names.Key("shop", "app"), "digest.1", None)
    return preparing.make(placed, manifestset.Spec.model_validate(spec), stamp, plurals or {})


def needs(*names):
    return {
        "config.kubernetes.io/depends-on": ",".join(f"/namespaces/shop/ConfigMap/{each}" for each in names)
    }
