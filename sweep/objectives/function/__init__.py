"""A user function as the objective: loading, hashing and serializing it."""
