"""The models that the exported one is compared with: a constant, a linear model, boosted trees."""
