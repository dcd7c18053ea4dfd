"""What the live objects look like. It lies below the ledger, so nothing seen here can clear a failure."""
