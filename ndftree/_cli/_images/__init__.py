"""What the commands do with images and volumes."""
