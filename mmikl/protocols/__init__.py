"""Cuts a labelled set into steps, runs them, and compares methods."""
