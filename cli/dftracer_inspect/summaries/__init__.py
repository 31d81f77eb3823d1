"""Reads the summaries that a site keeps of every job. docs/jobs.md describes the answers."""
