"""`wm-cluster`: a model filtered from beacons, and an actor over the savings protocol."""
