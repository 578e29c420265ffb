"""Test loss on public tables, beside CatBoost, LightGBM and RealMLP. See docs/accuracy.md."""
