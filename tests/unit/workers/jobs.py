"""Functions for a worker to run."""

import os
import signal


class Picky(Exception):
    def __init__(self, source, line):
        super().__init__(f"{source}:{line}")
        self.line = line


def refuse():
    raise Picky("all.yaml", 7)


def block(file):
    file.with_suffix(".new").write_text(str(os.getpid()))
    file.with_suffix(".new").replace(file)
    signal.pause()


def count_documents(text):
    import yaml

    return sum(1 for _ in yaml.load_all(text, yaml.CSafeLoader))


def die_at_first(file, number, times):
    """Have a signal end this process in the first calls, as if it came from outside."""
    with file.open("a") as calls:
        calls.write("x")
    if len(file.read_text()) <= times:
        os.kill(os.getpid(), number)
    return len(file.read_text())
