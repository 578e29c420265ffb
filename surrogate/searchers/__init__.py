"""The ask/tell search algorithms. They depend on no framework."""
