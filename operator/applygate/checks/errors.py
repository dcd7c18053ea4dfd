"""Exports InvalidCheck."""

from applygate.checks import InvalidCheck as InvalidCheck
