"""The input of a render, a Source, and its output, a Manifest."""

from dataclasses import dataclass, field

from applygate.model.objects import Json


@dataclass(frozen=True)
class Source:
    """YAML or JSON text to read objects from, perhaps gzipped."""

    name: str  # its name in error messages
    content: bytes | str = field(repr=False)
    secret: bool = False  # error messages may give positions in it, but never its text
    continues: bool = False  # it is a further key under the same digest as the source before it


@dataclass(frozen=True)
class Manifest:
    """One object, and where it was read from."""

    body: Json = field(repr=False)
    origin: str  # such as "manifestsYaml, document 2, line 14"
    secret: bool = False  # it came from a secret Source, so no message may quote it
