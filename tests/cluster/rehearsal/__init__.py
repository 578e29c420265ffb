"""Tests the cluster files end to end on simulated machines: see docs/cluster.md."""
