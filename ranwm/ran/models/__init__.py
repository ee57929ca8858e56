"""The learned world models of the RAN, and how each is trained. They need torch."""
