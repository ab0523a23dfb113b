"""What the input says of each file: folders, manifests, conditions and times."""
