"""A catalog on any Fatcat server. It relies on the API's contract alone, which has no locking."""
