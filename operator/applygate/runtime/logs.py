"""Configures the operator's log, as text or as JSON."""

import logging
import re

import orjson

from applygate.model import times

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": times.micro_stamp(record.created),
            "level": record.levelname.lower(),
            "logger": record.name,
        }
        line["message"] = record.getMessage()
        if record.exc_info:
            line["error"] = self.formatException(record.exc_info)
        return orjson.dumps(line).decode()


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        # Text from the cluster must not forge a log line, or send control codes to a terminal.
        return f"{times.stamp(record.created)} {record.levelname:<7} {_CONTROL.sub(' ', record.message)}"


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Drop uvloop's traceback for TLS data that arrives on a connection that we have closed."""
    error = record.exc_info[1] if record.exc_info else None
    return not (isinstance(error, RuntimeError) and str(error).endswith("the handler is closed"))


def configure(format_: str, level: str) -> None:
    """Send our log to standard error as `text` or `json`. Libraries log only their warnings."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if format_ == "json" else _Text())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("asyncio").addFilter(_is_worth_logging)
    logging.getLogger("applygate").setLevel(level.upper())
