"""mindshard in the environments that users have."""
