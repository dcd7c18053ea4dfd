"""Find a kind's schema in an OpenAPI v3 document, as /openapi/v3/apis/GROUP/VERSION serves it."""

from dataclasses import dataclass

from applygate.model.objects import Json, dig, split_api_version


@dataclass(frozen=True)
class Schema:
    """One node of an OpenAPI document. `at` resolves references, so `node` is never a reference."""

    node: Json
    components: Json  # the document's named schemas, which references point to

    def at(self, node: Json) -> "Schema":
        """Return the schema of a child node, such as one of `properties` or `items`."""
        # A reference that has siblings (a default, a merge key) is wrapped in a one-item allOf.
        while reference := node.get("$ref") or dig(node, "allOf", 0, "$ref"):
            siblings = {key: value for key, value in node.items() if key not in ("$ref", "allOf")}
            node = self.components.get(reference.rpartition("/")[2], {}) | siblings
        return Schema(node, self.components)


def find(document: Json, api_version: str, kind: str) -> Schema | None:
    """Return the schema of a kind, or None if the document does not have it."""
    group, version = split_api_version(api_version)
    wanted = {"group": group, "version": version, "kind": kind}
    components = dig(document, "components", "schemas") or {}
    for node in components.values():
        if wanted in node.get("x-kubernetes-group-version-kind", ()):
            return Schema(node, components)
    return None
