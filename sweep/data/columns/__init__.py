"""Infer the type of each training column, and parse it."""
