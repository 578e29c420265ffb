"""The pack trainer and its planner. It knows nothing of Ray, Hydra or files."""
