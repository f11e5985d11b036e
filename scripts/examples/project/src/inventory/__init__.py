"""A small stock ledger: the project that the demo works on."""
