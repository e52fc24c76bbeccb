"""What a file is, what is done with it, and the structure of the formats that several parts of kinsift look into."""
