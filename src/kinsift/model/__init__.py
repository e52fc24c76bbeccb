"""A trained model: how it is made, asked, changed and saved."""
