"""Send single HTTP requests. Retries, credentials and Kubernetes errors are in `kube.client`."""
