"""The learned policies, and how they are trained."""
