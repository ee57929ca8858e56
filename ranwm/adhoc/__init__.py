"""G-RSSM, and cluster-head selection learned inside it."""
