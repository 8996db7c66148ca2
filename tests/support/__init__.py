"""Real parts and sample data for the tests."""
