"""The process: watching our two kinds, work queue, status writer, metrics, probes."""
