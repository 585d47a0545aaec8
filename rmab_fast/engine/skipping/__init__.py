"""Skipping ahead: a replication whose leader takes most pulls plays its streaks in bulk."""
