"""`g-rssm`: the graph world model, and the policy that is learned inside it."""
