"""Generated pictures of digits as people take them, and of things that are no digit."""
