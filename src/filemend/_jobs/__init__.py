"""The engine that runs every bulk change, and the tasks that it runs."""
