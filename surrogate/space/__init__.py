"""Search spaces: axes, conditions, and their map to the unit cube."""
