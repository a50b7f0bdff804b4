"""Sinks that keep a list of control servers for a sensor or firewall to load."""
