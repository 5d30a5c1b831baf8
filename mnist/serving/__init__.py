"""A trained model as a function from pictures to rows."""
