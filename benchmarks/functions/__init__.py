"""Benchmarks of tuning a user function."""
