"""Analyses as data, and the text that the console shows."""
