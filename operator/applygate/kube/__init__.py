"""Everything that talks to the API server: the client, logins, discovery, watches and the Lease."""
