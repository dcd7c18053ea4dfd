"""Everything that talks to the API server: the client, accounts, discovery, watches and the Lease."""
