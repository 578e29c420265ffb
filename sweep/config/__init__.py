"""Composition and validation of the settings. No module here is slow to import."""
