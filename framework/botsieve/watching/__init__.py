"""Follows live logs, and keeps what it has read through any crash."""
