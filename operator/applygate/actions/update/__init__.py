"""Plans how to update a live object so that it matches its manifest. Start reading at `planning`."""
