"""The joint latent class model."""
