"""Makes ipykernel serve roost's agent. It needs nothing beyond ipykernel."""
