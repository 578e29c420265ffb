"""Metric definitions, and their computation from logits."""
