"""Finds the secrets in an object: in a Secret, in an embedded ManifestSet, or in YAML text that holds a
Secret.

Objects of any shape are accepted, since malformed objects are the ones that error messages quote.
"""

import base64
import contextlib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from applygate.model import names
from applygate.model.objects import Json, dig

_DATA = ("data", "stringData", "binaryData")
_METADATA = ("name", "namespace", "labels", "finalizers", "ownerReferences", "generateName")
_KEY = re.compile(r"[-./\w]{1,317}", re.ASCII)  # a key of data, a label or a field
_SECRET_KIND = re.compile(r"""(?<![\w-])kind\\?["']?\s*:\s*\\?["']?Secret\b""")
_DATA_KEY = re.compile(r"""\b(?:data|stringData)\\?["']?\s*:""")
_SECRET_WORD = re.compile(r"\bSecret\b|\bstringData\b|(?i:\bkind\W{1,8}secret\b)")
# A quoted or plain scalar of YAML or JSON, and the colon that would make the scalar a key.
_SCALAR = re.compile(
    r"""( "(?:[^"\\]|\\.)*+"? | '(?:[^']|'')*+'?
        | (?: [^\s,:{}\[\]] | :(?![\s"{\[]|$) | (?<![ ])[ ]++(?=[^\s\#"']) )++
        )([ ]*+:)?""",
    re.VERBOSE,
)
_STRUCTURE = {"v1", "Secret", "Opaque", "add", "replace", "-", "---", "|", "|-", ">", ">-"}
_PRINTABLE_RUN = re.compile(rb"[ -~]{8,}")


class Found(NamedTuple):
    """The secrets of some objects."""

    values: set[str]
    keys: set[str]  # keys that really hold a value, such as `password:VALUE`


def find(bodies: Iterable[Json], whole: bool) -> Found:
    """Collect the objects' secrets. A Secret's values come plain and in base64."""
    found = Found(set(), set())

    def note(value: Any) -> None:
        if value is not None:
            found.values.add(value if isinstance(value, str) else json.dumps(value))

    def note_data(value: Any) -> None:
        note(value)
        if isinstance(value, str):
            found.values.update(_encodings(value))

    def note_text(value: Any) -> None:
        note_data(value)
        for scalar in set(_scalars_in(value)) - _STRUCTURE:
            note_data(scalar)

    walk = Walk(note, note_data, note_text, notes=False, on_key=found.keys.add)
    for body in bodies:
        walk.object(body, whole)
    for key in found.keys:
        note_data(re.split(r"[:=] ?", key, maxsplit=1)[-1])
    return Found(found.values - {""}, found.keys - {""})


class Walk(NamedTuple):
    """Copies an object, replacing each secret scalar by the result of one of these functions."""

    on_value: Callable[[Any], Any]  # for a scalar of an object that is secret as a whole
    on_data: Callable[[Any], Any]  # for a scalar of a Secret, or of something that may be a Secret
    on_text: Callable[[Any], Any]  # for YAML or JSON text that holds a Secret
    notes: bool  # also hide a Secret's annotations, where several deploy tools keep a copy
    on_key: Callable[[str], None] = lambda key: None  # called with each key that really holds a value

    def object(self, body: Json, whole: bool) -> Json:
        """Copy one object. With `whole`, everything but its identity is secret."""
        if not whole:
            return dict(self._search(body))
        kind = {key: body[key] for key in ("apiVersion", "kind") if key in body}
        metadata = body.get("metadata") or {}
        identity = {key: metadata[key] for key in ("name", "namespace") if key in metadata}
        rest = {key: item for key, item in body.items() if key not in (*kind, "metadata")}
        hidden: Json = self._all(rest, self.on_data if _is_secret(body) else self.on_value)
        others = self._all(
            {key: item for key, item in metadata.items() if key not in identity}, self.on_value
        )
        return hidden | kind | {"metadata": others | identity}

    def _all(self, value: Any, hide: Callable[[Any], Any], is_data: bool = False) -> Any:
        """Hide every scalar."""
        if isinstance(value, list):
            return [self._all(item, hide) for item in value]
        if not isinstance(value, dict):
            return self.on_text(value) if _spells_secret(value) else hide(value)
        for key, item in value.items():
            # In `{word: one, two}`, the second half of the value is read as a key with no value.
            if not _KEY.fullmatch(key) or (is_data and item is None):
                self.on_key(key)
        hide = self.on_data if _is_secret(value) else hide
        return {key: self._all(item, hide, key in _DATA) for key, item in value.items()}

    def _search(self, value: Any) -> Any:
        """Hide each Secret, at any depth."""
        if isinstance(value, list):
            return [self._search(item) for item in value]
        if not isinstance(value, dict):
            return self.on_text(value) if _spells_secret(value) else value
        if _is_secret(value):
            return self._secret(value)
        is_set = value.get("kind") == names.SET_KIND
        return {
            key: self._spec(item) if is_set and key == "spec" else self._search(item)
            for key, item in value.items()
        }

    def _secret(self, body: Json) -> Json:
        plain = [key for key in ("apiVersion", "kind", "type", "immutable") if _is_scalar(body.get(key, {}))]
        metadata = body.get("metadata")
        if not isinstance(metadata, dict):
            shown = {}
        else:
            public = {"name", "namespace", "labels"} if self.notes else {"annotations", *_METADATA}
            rest = {key: item for key, item in metadata.items() if key not in public}
            kept = {key: self._search(item) for key, item in metadata.items() if key in public}
            shown = {"metadata": self._all(rest, self.on_data) | kept}
        shown |= {key: body[key] for key in plain}
        hidden: Json = self._all({key: item for key, item in body.items() if key not in shown}, self.on_data)
        return hidden | shown

    def _spec(self, spec: Any) -> Any:
        """Hide the Secrets in a ManifestSet's spec, and whatever is too malformed to tell."""
        if not isinstance(spec, dict):
            return self._unknown(spec)
        rules = {"manifests": self._manifests, "manifestsYaml": self._yaml, "patches": self._patches}
        return {key: rules.get(key, self._search)(item) for key, item in spec.items()}

    def _manifests(self, manifests: Any) -> Any:
        if not isinstance(manifests, list):
            return self._unknown(manifests)
        return [
            self._search(each) if isinstance(dig(each, "kind"), str) else self._unknown(each)
            for each in manifests
        ]

    def _yaml(self, text: Any) -> Any:
        return text if isinstance(text, str) and not _SECRET_WORD.search(text) else self._unknown(text)

    def _patches(self, patches: Any) -> Any:
        if not isinstance(patches, list):
            return self._unknown(patches)
        return [self._patch(each) for each in patches]

    def _patch(self, entry: Any) -> Any:
        if not isinstance(entry, dict) or not entry.keys() <= {"patch", "target"} or "patch" not in entry:
            return self._unknown(entry)
        kind = dig(entry, "target", "kind")  # a regular expression
        elsewhere = isinstance(kind, str) and kind.isalnum() and kind not in ("Secret", names.SET_KIND)
        hide = self._yaml if elsewhere or entry.get("target") is None else self._unknown
        return entry | {"patch": hide(entry["patch"])}

    def _unknown(self, value: Any) -> Any:
        """Hide all of a value that may be a Secret, or that may be the text of a Secret."""
        if isinstance(value, dict) and _is_secret(value):
            return self._secret(value)
        return self._all(value, lambda each: (self.on_text if isinstance(each, str) else self.on_data)(each))


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, dict | list)


def _is_secret(value: Json) -> bool:
    """Return whether a map is a Secret, and not just a reference to a Secret."""
    kind = value.get("kind")
    if not isinstance(kind, str) or kind.lower() != "secret" or "." in str(value.get("apiVersion")):
        return False
    return any(key in value for key in ("metadata", *_DATA))


def _spells_secret(value: Any) -> bool:
    if not isinstance(value, str) or "Secret" not in value:
        return False
    return bool(_SECRET_KIND.search(value) and _DATA_KEY.search(value))


def _scalars_in(text: str) -> Iterator[str]:
    """Yield everything that may be a value in YAML or JSON text. The text need not parse."""
    for line in set(text.splitlines()):
        yield line.partition(": ")[2].strip()  # outside braces, a value may hold commas
        for scalar, colon in _SCALAR.findall(line):
            if colon:
                continue
            scalar = scalar.strip().removeprefix("- ")
            if scalar.startswith('"'):
                try:
                    yield json.loads(scalar)
                except ValueError:
                    yield scalar.strip('"')
            elif scalar.startswith("'"):
                yield scalar.strip("'").replace("''", "'")
            else:
                yield from (scalar, scalar.partition(":")[2])


def _encodings(value: str) -> Iterator[str]:
    """Yield a value in base64, and the decoded value if the value is itself base64."""
    yield base64.b64encode(value.encode(errors="replace")).decode()
    with contextlib.suppress(ValueError):
        decoded = base64.b64decode(value.replace("\n", ""), validate=True)
        try:
            yield decoded.decode()
        except UnicodeDecodeError:
            yield from (run.decode() for run in _PRINTABLE_RUN.findall(decoded))
