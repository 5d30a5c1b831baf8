"""What people look at: the app's page, and the figures of `report.html`."""
