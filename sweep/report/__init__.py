"""Figures and the HTML report. Importing this package imports nothing."""
