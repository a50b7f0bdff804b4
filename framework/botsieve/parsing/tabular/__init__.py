"""Tables, for source and feature plugins: their columns' names, and their values' spellings."""
