"""Measures a recipe or a model on data that it was not fitted on."""
