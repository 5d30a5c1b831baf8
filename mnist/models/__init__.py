"""Functions from pictures to class scores. They see arrays and plain arguments only."""
