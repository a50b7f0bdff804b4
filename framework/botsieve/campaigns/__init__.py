"""Links incidents at different sensors. docs/campaigns.md has the rules."""
