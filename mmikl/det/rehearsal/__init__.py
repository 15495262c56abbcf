"""The images on which a detector rehearses its old classes, and how far it is from the old model on them."""
