"""Run a failing release on the sandbox, and draw what the terminal shows as failure.svg, for the README."""

import contextlib
import io
import os
import pty
import re
import subprocess
import sys
import termios
from pathlib import Path

import yaml
from rich.console import Console
from rich.text import Text

from applygate.sandbox import kubelet, logs, operator
from applygate.sandbox.plane import ControlPlane

DOCS = Path(__file__).parent
COLUMNS = 80
# The sandbox starts no container. Its stand-in for the kubelet fails the Pod, and serves this as its log.
LOG = 'applying 0042_add_coupons.sql\nfatal: column "coupon" of relation "orders" already exists'
# Rich's own template loads a font from the web.
TEMPLATE = """<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font: {char_height}px Menlo, Consolas, "DejaVu Sans Mono", monospace; }}
{styles}
</style>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})" class="{unique_id}-matrix">
{matrix}
</g>
</svg>
"""


def failing_release() -> str:
    """Return the example release, with a migration that fails."""
    body = yaml.safe_load((DOCS.parent / "examples/release.yaml").read_text())
    notes = {kubelet.ANNOTATION: "fail", logs.ANNOTATION: LOG}
    body["spec"]["manifests"][0]["spec"]["template"]["metadata"] = {"annotations": notes}
    return yaml.dump(body)


def on_terminal(plane: ControlPlane, command: str, expected_code: int) -> list[str]:
    """Run a command on a pseudo-terminal, and return the lines that stay on the screen."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (40, COLUMNS))
    path = os.pathsep.join([str(plane.bin), str(Path(sys.executable).parent)])
    env = {"KUBECONFIG": str(plane.kubeconfig), "HOME": str(plane.directory), "PATH": path, "TERM": "xterm"}
    process = subprocess.Popen(
        command.split(), stdin=theirs, stdout=theirs, stderr=theirs, env=env, cwd=plane.directory
    )
    os.close(theirs)
    output = b""
    with open(ours, "rb", buffering=0) as stream, contextlib.suppress(OSError):  # a terminal's end of file
        while chunk := stream.read(65536):
            output += chunk
    if process.wait() != expected_code:
        sys.exit(f"{command} exited with {process.returncode}:\n{output.decode()}")
    return [f"\x1b[1m$ {command}\x1b[0m", *screen(output.decode())]


def screen(output: str) -> list[str]:
    """Carry out the escape codes with which a table is redrawn, and keep those for colours."""
    lines = [""]
    for piece in re.split(r"(\n|\x1b\[1A|\x1b\[2K)", re.sub(r"\r|\x1b\[\?25[hl]", "", output)):
        if piece == "\n":
            lines.append("")
        elif piece == "\x1b[1A":  # up one line
            lines.pop()
        elif piece == "\x1b[2K":  # erase the line
            lines[-1] = ""
        else:
            lines[-1] += piece
    return lines[:-1]


def main() -> None:
    with ControlPlane() as plane:
        operator.install(plane)
        (plane.directory / "shop.yaml").write_text(failing_release())
        with operator.Operator(plane):
            lines = on_terminal(plane, "kubectl apply -f shop.yaml", 0)
            lines += on_terminal(plane, "applygate wait mset/shop", 1)
    console = Console(file=io.StringIO(), record=True, width=COLUMNS)
    console.print(Text.from_ansi("\n".join(lines)))
    svg = console.export_svg(title="", code_format=TEMPLATE, unique_id="t")
    (DOCS / "failure.svg").write_text(re.sub(r' clip-path="[^"]*"', "", svg))


if __name__ == "__main__":
    main()
