"""From bytes to observations: folders, web archives, indexes and the network."""
