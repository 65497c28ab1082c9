"""One file a tab: its layout, what it draws and what its buttons run."""
