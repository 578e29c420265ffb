"""The search: a searcher proposes trials, a backend runs them, and the journal records them."""
