"""What the families share: the order of keys, work in warps and teams, sorts and primitives."""
