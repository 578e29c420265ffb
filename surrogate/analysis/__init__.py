"""Analyses of finished trials. Each takes arrays and returns data; none draws anything."""
