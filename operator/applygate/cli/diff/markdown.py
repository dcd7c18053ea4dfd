"""Write a diff as Markdown, for a comment on a pull request."""

import re
from collections.abc import Iterable, Sequence

from applygate.cli import terminal
from applygate.cli.diff.report import ObjectDiff, SetDiff
from applygate.model import objects, text

MOST_CHARACTERS = 65_536  # the longest comment that GitHub accepts
_ROOM_FOR_ENDING = 500  # for the last sentence, and for what a pipeline adds
_LONGEST_LINE = 500
_MOST_LINES = 400  # of one object, so that a large CRD leaves room for the others


def write(sets: Sequence[SetDiff]) -> str:
    """Return the counts, what a reviewer must not miss, and each object's diff, as far as they fit."""
    changed = [each for one in sets for each in one.objects if each.action != "same"]
    blocks = [f"**{_code(each.key.heading)}: {each.summary}**\n\n" for each in sets]
    sections = {
        "Refused": [each for each in changed if each.action == "refused"],
        "Deleted": [each for each in changed if each.action == "prune"],
        "Deleted and created again": [each for each in changed if each.action == "recreate"],
        "Secrets": [each for each in changed if each.id.group_kind == objects.SECRET],
        "CRDs": [each for each in changed if each.id.group_kind == objects.CRD],
        "Warnings": [each for one in sets for each in one.objects if each.warnings],
    }
    # Each section gets an equal share of half the room, so that many refusals hide no deletion.
    share = MOST_CHARACTERS // 2 // max(sum(map(bool, sections.values())), 1)
    for title, listed in sections.items():
        if listed:
            items, left_out = _fitting(map(_item, listed), share)
            more = f"- and {left_out} more\n" if left_out else ""
            blocks.append(f"### {title} ({len(listed)})\n\n{items}{more}\n")
    if changed:
        blocks.append("### Objects\n\n")
    whole, left_out = _fitting([*blocks, *map(_folded, changed)], MOST_CHARACTERS - _ROOM_FOR_ENDING)
    if left_out:
        whole += f"Left out for lack of room: {text.count(left_out, 'object')}. `applygate diff` shows all.\n"
    return whole


def _fitting(blocks: Iterable[str], room: int) -> tuple[str, int]:
    """Join the blocks that fit, and count the others. `room` is in bytes, the safest measure."""
    kept = []
    left_out = 0
    for block in blocks:
        if (size := len(block.encode())) <= room:
            kept.append(block)
            room -= size
        else:
            left_out += 1
    return "".join(kept), left_out


def _item(diff: ObjectDiff) -> str:
    notes = "".join(f": {_code(note)}" for note in (*diff.notes, *diff.warnings))
    return f"- {diff.action} {_code(str(diff.id))}{notes}\n"


def _folded(diff: ObjectDiff) -> str:
    lines = [f"# {note}" for note in diff.notes]
    lines += (f"@@ {line.text} @@" if line.sign == "@" else f"{line.sign} {line.text}" for line in diff.lines)
    if len(lines) > _MOST_LINES:
        lines = [*lines[:_MOST_LINES], f"# and {len(lines) - _MOST_LINES} more lines"]
    # Every line begins with a sign or with two spaces, and no run of backticks is as long as the fence.
    body = "\n".join(text.shorten(terminal.clean(line), _LONGEST_LINE) for line in lines)
    fence = _ticks(body, at_least=3)
    name = re.sub(r"[^\w ./-]", lambda found: f"&#{ord(found[0])};", terminal.clean(str(diff.id)))
    summary = f"<summary>{diff.action} <code>{name}</code></summary>"
    return f"<details>{summary}\n\n{fence}diff\n{body}\n{fence}\n\n</details>\n\n"


def _code(words: str) -> str:
    """Return a code span, in which a forge reads no markup, link or mention."""
    words = text.shorten(terminal.one_line(words), 2 * _LONGEST_LINE)
    ticks = _ticks(words, at_least=1)
    return f"{ticks} {words} {ticks}" if "`" in words else f"`{words}`"


def _ticks(words: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", words))])
