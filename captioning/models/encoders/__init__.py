"""Image encoders: `spec` describes them, `weights` finds and loads their pretrained parameters."""
