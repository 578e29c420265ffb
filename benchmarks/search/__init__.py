"""Search methods compared on stored trainings. See docs/search.md."""
