"""Models that are trained for one scenario: obs, latent, causal and users' own."""
