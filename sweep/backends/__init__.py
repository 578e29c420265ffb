"""Ray: start-up, the Tune trainables, and the adapters from trials to Tune."""
