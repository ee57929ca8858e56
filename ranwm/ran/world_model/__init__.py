"""causal-any, the main world model: one for any network, from its tokens to its training."""
