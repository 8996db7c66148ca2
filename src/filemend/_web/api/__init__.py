"""Fatcat's HTTP API for files, editgroups, editors and the changelog."""
