"""Files: those that warpwood saves, and the tables that users bring. Nothing here depends on a structure."""
