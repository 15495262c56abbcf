"""Builds, measures and feeds the hosts' networks."""
