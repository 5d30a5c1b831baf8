"""From captions to token ids and back."""
