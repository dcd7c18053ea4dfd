"""Finds the server and the credentials for it, from a kubeconfig or a Pod's service account."""
