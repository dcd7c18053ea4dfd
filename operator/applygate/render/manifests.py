"""What goes into a render, and what comes out."""

from dataclasses import dataclass, field

from applygate.model.objects import Json


@dataclass(frozen=True)
class Source:
    """YAML or JSON text to read objects from, perhaps gzipped."""

    name: str  # what errors call it
    content: bytes | str = field(repr=False)
    secret: bool = False  # errors may give positions in it, never its text
    continues: bool = False  # one digest covers it together with the source before it


@dataclass(frozen=True)
class Manifest:
    """One object, and where it was read from."""

    body: Json = field(repr=False)
    origin: str  # such as "manifestsYaml, document 2, line 14"
    secret: bool = False  # it came from a secret Source, so no message may quote it
