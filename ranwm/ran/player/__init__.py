"""Episodes of the RAN, recorded for the page that plays them."""
