"""What spans models: compare, pool, test, simulate, save and load."""
