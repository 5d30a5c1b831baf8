"""Models of a caption, given a picture's features."""
