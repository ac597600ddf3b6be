"""Bayesian accelerated failure time models, by nested Laplace approximations."""
