"""Long simulations: do the intervals cover, and do the tests keep their size?"""
