"""Multi-fidelity search on LCBench, with a simulated clock."""
