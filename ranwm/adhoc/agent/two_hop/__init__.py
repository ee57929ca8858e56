"""Policies stored by release 0.2.0 and their world models, which still run but no longer train.

They read true links within two hops and two network-wide numbers, and send no beacons.
"""
