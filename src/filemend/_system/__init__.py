"""What filemend needs of the machine: processes, locks, and files that survive a crash."""
