"""The operator process: the watches of our two kinds, the work queue, status writes, Events and metrics."""
