"""The networks. They see arrays and plain arguments only."""
