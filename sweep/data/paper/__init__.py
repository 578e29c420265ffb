"""The paper's data sets: their sources and their preprocessing."""
