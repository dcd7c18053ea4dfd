"""Benchmarks of applygate against kubectl, Helm and Argo CD. docs/performance.md describes the method."""
