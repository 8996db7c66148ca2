"""The web site: pages that the server renders, and that need no script."""
