"""Seeded pictures of house numbers and of scenery without any."""
