"""What every layer shares: the beam, columns, flags, errors and settings."""
