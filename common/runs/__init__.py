"""Run folders and model folders: what identifies a run, what it records, and its report."""
