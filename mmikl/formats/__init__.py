"""One module for each label format. What they share is in ``parsing``."""
