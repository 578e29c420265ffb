"""Builds figures as plain dictionaries, which is much faster than Plotly's objects."""
