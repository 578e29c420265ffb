"""Encode parsed columns as the features of a network."""
