"""Adapters between the searchers and other libraries, chiefly Ray Tune."""
