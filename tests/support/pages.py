"""Follow a page of the manual as a reader would.

An `sh` block is run. A line in it that ends with `# exits with 1` must do so. A `text` block shows lines
that the section has printed, with `...` for whatever varies. Any other block is saved, if the sentence before
it ends with "as `FILE`:".
"""

import re
from typing import NamedTuple

import yaml

from tests.cli.support import ROOT, shell_in

_BLOCK = re.compile(r"(?:as\s`([^`\n]+)`:\n\n)?^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_FAILING = re.compile(r"^(.*?) +# exits with (\d)$", re.MULTILINE)


class Block(NamedTuple):
    file: str
    language: str
    text: str


def blocks(page, heading):
    """Return the fenced blocks of one section of a page under docs/."""
    text = (ROOT / "docs" / page).read_text()
    [section] = re.findall(rf"^## {re.escape(heading)}\n(.*?)(?=^## |\Z)", text, re.MULTILINE | re.DOTALL)
    return [Block(*each) for each in _BLOCK.findall(section)]


class Reader:
    """Runs commands in a folder. The word `shop` becomes `name`, so that tests can share a cluster."""

    def __init__(self, plane, folder, name):
        self.plane = plane
        self.folder = folder
        self.name = name
        self.programs = []  # more folders for the PATH
        self.config = plane.kubeconfig

    def renamed(self, text):
        return re.sub(r"\bshop\b", self.name, text)

    def log_in(self, account, namespace="shop", group=None):
        """Go on with only the rights of a service account, or else of a group."""
        if group:
            config = yaml.safe_load(self.plane.kubeconfig.read_text())
            config["users"][0]["user"] |= {"as": account, "as-groups": [group]}
            self.config = self.folder / f"{group}.kubeconfig"
            self.config.write_text(yaml.dump(config))
        else:
            self.config = self.plane.kubeconfig_for(self.plane.token_for(self.renamed(namespace), account))

    def write(self, file, text):
        (self.folder / file).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / file).write_text(self.renamed(text))

    def run(self, script, **variables):
        """Run a script that must succeed, and return all its output."""
        script = _FAILING.sub(r"(set +e; \1; [ $? -eq \2 ])", self.renamed(script))
        exports = " ".join(
            f"{key}='{value}'" for key, value in ({"KUBECONFIG": self.config} | variables).items()
        )
        return shell_in(self, self.folder, *self.programs)(f"exec 2>&1; export {exports}\n{script}")

    def follow(self, page, *headings, **variables):
        """Carry out these sections, and return the output of the last."""
        for heading in headings:
            said = ""
            for block in blocks(page, heading):
                if block.language == "sh":
                    said += self.run(block.text, **variables)
                elif block.language == "text":
                    for line in self.renamed(block.text).splitlines():
                        pattern = " +".join(map(re.escape, line.split())).replace(r"\.\.\.", ".*")
                        assert re.search(pattern, said), f"{line!r} is not in:\n{said}"
                elif block.file:
                    self.write(block.file, block.text)
        return said
