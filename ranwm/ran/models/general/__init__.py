"""`causal-any`: one world model for any network, over the `needs` rule."""
