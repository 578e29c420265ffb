# A small start, then zoom rounds: `trials` in all.
name: zoom
_target_: surrogate.ZoomSearch
round_size: 10
