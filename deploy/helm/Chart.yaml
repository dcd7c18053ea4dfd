apiVersion: v2
name: applygate
description: Applies manifests, keeps each failure in sight, and waits for what is not there yet.
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.30.0-0"
