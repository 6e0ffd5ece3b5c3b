"""The speed sweep: every feature, through each of its interfaces, at three sizes."""
