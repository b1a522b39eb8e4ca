"""Networks, and the saved model that classifies."""
