"""Formats a metav1.LabelSelector as a query, and matches it against labels."""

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
    """Format a selector as the `labelSelector` parameter of a list or a watch."""
    terms = []
    for key, operator, values in _terms(selector):
        if operator == "In" and len(values) == 1:
            terms.append(f"{key}={values[0]}")
        else:
            terms.append(_SPELLING.get(operator, "!{key}").format(key=key, values=",".join(values)))
    return ",".join(terms)


def matches(selector: Json, labels: Mapping[str, str]) -> bool:
    """Return whether the labels meet every requirement. An empty selector matches everything."""
    for key, operator, values in _terms(selector):
        is_found = labels.get(key) in values if operator in ("In", "NotIn") else key in labels
        if is_found != (operator in ("In", "Exists")):
            return False
    return True
