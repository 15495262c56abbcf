"""One step, for any task: its data, recipe, config, training and publishing."""
