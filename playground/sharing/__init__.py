"""What leaves the page and comes back: links, files, saved pages and notebook displays."""
