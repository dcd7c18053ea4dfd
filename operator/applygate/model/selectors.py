"""metav1.LabelSelector: as a query, and against labels."""

from collections.abc import Iterator, Mapping

from applygate.model.objects import Json

_SPELLING = {"In": "{key} in ({values})", "NotIn": "{key} notin ({values})", "Exists": "{key}"}


def _terms(selector: Json) -> Iterator[tuple[str, str, list[str]]]:
    """Yield the key, the operator and the values of each requirement, `matchLabels` included."""
    for key, value in (selector.get("matchLabels") or {}).items():
        yield key, "In", [value]
    for term in selector.get("matchExpressions") or ():
        yield term["key"], term["operator"], term.get("values") or []


def query(selector: Json) -> str:
    """Spell a selector as the `labelSelector` parameter of a list or a watch."""
    return ",".join(
        f"{key}={values[0]}"
        if operator == "In" and len(values) == 1
        else _SPELLING.get(operator, "!{key}").format(key=key, values=",".join(values))
        for key, operator, values in _terms(selector)
    )


def matches(selector: Json, labels: Mapping[str, str]) -> bool:
    """Whether the labels meet every requirement. An empty selector matches everything."""
    return all(
        (labels.get(key) in values if operator in ("In", "NotIn") else key in labels)
        == (operator in ("In", "Exists"))
        for key, operator, values in _terms(selector)
    )
