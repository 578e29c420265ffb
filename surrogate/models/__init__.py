"""The surrogate models, which predict a loss from a configuration."""
