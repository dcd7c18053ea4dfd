"""Turn YAML and JSON text, and patches, into Kubernetes objects. Nothing here talks to a cluster."""
