"""Runs in an object store: each works in a local cache directory, which a thread mirrors."""
