"""Analyses of a run's trials, as data for the summary and both pages."""
