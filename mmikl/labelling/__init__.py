"""Labels that a model makes."""
