"""The compiled RAN engine. `engine.pyx` is the one module; each `.pxd` holds one concept."""
