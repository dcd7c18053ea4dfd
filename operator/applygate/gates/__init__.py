"""The WaitGate controller, and the status that it reports."""
