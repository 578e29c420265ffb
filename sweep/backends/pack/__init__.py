"""The backend for the built-in network: trials are batched into packs."""
