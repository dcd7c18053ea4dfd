"""Manifests as a series of named choices, so that two of them can differ in just a few.

A *recipe* is a function that builds a manifest and calls `pick(name, *options)` for each choice. The first
option is the plain one. Most draws take it, which keeps manifests near the server's defaults.
"""

from typing import NamedTuple

ABSENT = object()  # an option that leaves the field out. None is an option too, and is written as null


class Place(NamedTuple):
    """What a recipe may know of where its object goes."""

    name: str
    number: int  # differs between the objects of one kind
    group: str  # an API group that nobody else uses
    url: str  # on loopback, for webhooks that are never called


class Picker:
    """Answers a recipe's choices from `taken`, and draws those that are not there yet."""

    def __init__(self, taken, dice, boldness):
        self.taken = dict(taken)  # for each choice, the index of its option
        self.asked = {}  # for each choice that the recipe came to, its number of options and its weight
        self._dice = dice
        self._boldness = boldness  # how likely a new choice is to leave the plain option

    def __call__(self, name, *options, weight=1):
        """Give one of the options. `weight` is how likely this choice is to be the one that changes."""
        self.asked[name] = len(options), weight
        if name not in self.taken:
            bold = self._dice.random() < self._boldness * min(1, 0.3 + weight)
            self.taken[name] = self._dice.randrange(1, len(options)) if bold else 0
        return options[self.taken[name]]

    def optional(self, name, *values, weight=1):
        """A field that is absent, has one of these values or, less often, is null."""
        value = self(name, ABSENT, *values, weight=weight)
        if value is ABSENT and self(f"{name} is null", *[False] * 3, True, weight=weight / 20):
            return None
        return value

    def fields(self, prefix="", weight=1, **values):
        """Several optional fields, each a choice of its own."""
        return {key: self.optional(prefix + key, *each, weight=weight) for key, each in values.items()}

    def items(self, name, first, second, third, repeat=None, weight=1, required=False):
        """A list that grows, shrinks and changes its order. `repeat` has the same key as `first`."""
        lists = [[first], [first, second], [second, first], [second], [third, first, second], [first, third]]
        if repeat:
            lists += [[first, repeat], [repeat, second, first]]
        return self(name, *([] if required else [ABSENT, []]), *lists, weight=weight)

    def map(self, name, first, second, weight=1):
        """A map that grows, shrinks and is emptied. `first` and `second` are maps with different keys."""
        return self.optional(name, first, first | second, second, {}, weight=weight)

    def vary(self, count):
        """The choices taken, with up to `count` of them taken otherwise."""
        names = list(self.asked)
        varied = dict(self.taken)
        for name in self._dice.choices(names, [self.asked[each][1] for each in names], k=count):
            others = [index for index in range(self.asked[name][0]) if index != self.taken[name]]
            varied[name] = self._dice.choice(others)
        return varied


def without_absent(value):
    """A copy of what a recipe built, without the fields and list items that are ABSENT."""
    if isinstance(value, dict):
        return {key: without_absent(each) for key, each in value.items() if each is not ABSENT}
    if isinstance(value, list):
        return [without_absent(each) for each in value if each is not ABSENT]
    return value
