# mim reads this list of a package's published weights. mmikl publishes none.
Models: []
