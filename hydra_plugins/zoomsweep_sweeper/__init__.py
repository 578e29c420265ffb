"""`hydra/sweeper=zoom`: the zoom for any Hydra application.

Hydra imports every plugin whenever any application starts, except for modules whose names begin
with an underscore. So those hold all that needs NumPy.
"""
