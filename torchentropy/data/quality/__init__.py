"""What a window's samples show whatever the features: its flags, level and landmarks."""
