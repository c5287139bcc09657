"""Box means of images, and the trees that read them."""
